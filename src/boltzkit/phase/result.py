"""What `retrieve_phase` returns."""

from dataclasses import dataclass

import numpy as np

from boltzkit.phase.verdict import ADVICE, RECOVERED


@dataclass(frozen=True, repr=False)
class PhaseRetrieval:
    """Estimates and verdicts. The last axis runs over right-hand sides, and is absent if y was a vector.

    Attributes
    ----------
    x : complex array of shape (N, R)
        The posterior mean, up to a phase for each column and, with real patterns, its conjugate.
    variance : array of shape (N, R)
        The variational posterior variance. Like any such variance it is too small; see `error`.
    noise_variance, prior_variance : array of shape (R,)
        Of the complex noise, learned, and of an entry of x, from the power of y.
    free_energy : array of shape (iterations, R)
        Of the final variational run, in nats. A column that finished early repeats its last value.
    converged : bool array of shape (R,)
        Whether the free energy settled. That is not recovery; see `verdict`.
    verdict : str array of shape (R,)
        "recovered", or the likely cause of failure: "noise", "poor start", "too few measurements", "unfinished",
        "distorted".
    error : array of shape (R,)
        The relative error of x that noise or a distortion implies, whichever is more; at most 1.
    residual, held_out_residual : array of shape (R,)
        The RMS of y − |Ax| over that of y: on all measurements, and on some that the search did not see
        (NaN if there were too few to spare any).
    starts : int array of shape (R,)
        How many starts were tried.
    """

    x: np.ndarray
    variance: np.ndarray
    noise_variance: np.ndarray
    prior_variance: np.ndarray
    free_energy: np.ndarray
    converged: np.ndarray
    verdict: np.ndarray
    error: np.ndarray
    residual: np.ndarray
    held_out_residual: np.ndarray
    starts: np.ndarray

    @property
    def recovered(self) -> np.ndarray:
        """Whether each verdict is "recovered"."""
        return np.asarray(np.asarray(self.verdict) == RECOVERED)[()]

    def counts(self) -> dict[str, int]:
        """The number of right-hand sides with each verdict that occurs.

        Returns
        -------
        dict from verdict to int
        """
        return {name: count for name in ADVICE if (count := int(np.count_nonzero(self.verdict == name)))}

    def summary(self) -> str:
        """A line for each verdict that occurs, with what to do about it.

        Returns
        -------
        str
        """
        total = np.size(self.verdict)
        return "\n".join(f"{name}: {count:,} of {total:,} ({ADVICE[name]})" for name, count in self.counts().items())

    def as_arrays(self) -> dict[str, np.ndarray]:
        """Everything as numbers, for a file. Verdicts count from 0 in the order given above.

        Returns
        -------
        dict of arrays
        """
        codes = np.select([self.verdict == name for name in ADVICE], list(range(len(ADVICE))))
        named = {**vars(self), "verdict": codes, "recovered": self.recovered}
        return {name: np.atleast_1d(values) for name, values in named.items()}

    def __repr__(self) -> str:
        return f"PhaseRetrieval(x of shape {self.x.shape}, verdicts {self.counts()})"
