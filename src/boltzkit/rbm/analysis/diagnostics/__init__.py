"""One call that says whether a model is good, and what to do if it is not."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.analysis.diagnostics.adversarial import Adversary, check_adversarial
from boltzkit.rbm.analysis.diagnostics.classifier import Detection, check_classifier
from boltzkit.rbm.analysis.diagnostics.energy import Energies, check_energy
from boltzkit.rbm.analysis.diagnostics.evidence import Evidence
from boltzkit.rbm.analysis.diagnostics.findings import WIDTH, Finding
from boltzkit.rbm.analysis.diagnostics.hidden import Activity, check_hidden
from boltzkit.rbm.analysis.diagnostics.mixing import Mixing, check_mixing
from boltzkit.rbm.analysis.diagnostics.moments import Comparison, check_means, check_pairs, compare_means, compare_pairs
from boltzkit.rbm.analysis.diagnostics.nearness import Distances, check_nearness
from boltzkit.rbm.analysis.diagnostics.noise import SURE
from boltzkit.rbm.analysis.diagnostics.rival import Rival, check_rival
from boltzkit.rbm.analysis.diagnostics.scores import Scores, check_gap, check_likelihood
from boltzkit.rbm.estimator import RBM

__all__ = ["Diagnosis", "Finding", "diagnose"]

_FINER_CHECKS = {"energy", "classifier", "adversarial"}


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """The findings of `diagnose`. Print it, or take one by name, as in `diagnosis["gap"]`.

    Attributes
    ----------
    findings : list of Finding
    ok : bool
        Whether no check found a problem.
    problems : list of str
        The names of those that did.
    verdict : str
        The whole in a few sentences: what the model is fit for, and how far off it is.

    The other attributes hold the measurements that `boltzkit.report` draws.
    """

    findings: list[Finding]
    evidence: Evidence
    scores: Scores
    means: Comparison
    pairs: Comparison | None
    distances: Distances | None
    activity: Activity
    mixing: Mixing
    rival: Rival | None
    energies: Energies | None
    detection: Detection | None

    def __getitem__(self, name: str) -> Finding:
        return {finding.name: finding for finding in self.findings}[name]

    @property
    def problems(self) -> list[str]:
        return self._named("problem")

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def verdict(self) -> str:
        problems = ", ".join(self.problems)
        if self.problems and not self._has_only_rough_samples():
            opening = f"Do not rely on this model yet. It fails these checks: {problems}."
        elif self.problems:
            opening = (
                f"Do not use this model's samples in place of real rows. They fail these checks: {problems}. "
                "Its scores and features may still serve."
            )
        else:
            opening = "No check found a problem."
        lists = {"See the notes on": self._named("note"), "Not checked": self._named("skipped")}
        endings = (f"{lead}: {', '.join(names)}." for lead, names in lists.items() if names)
        return " ".join([opening, *self._standing(), *endings])

    def _named(self, verdict: str) -> list[str]:
        return [finding.name for finding in self.findings if finding.verdict == verdict]

    def _has_only_rough_samples(self) -> bool:
        """Whether the model has learned the data's main structure, and only the finer tests find fault."""
        has_gained = self.scores.gain > SURE * self["likelihood"].numbers["gain_error"]
        return has_gained and set(self.problems) <= _FINER_CHECKS

    def _standing(self) -> Iterator[str]:
        """How far the model is from its rivals, and its samples from real rows."""
        leads = {"independent columns": self.scores.gain}
        leads |= {self.rival.name: self["rival"].numbers["lead"]} if self.rival else {}
        gaps = (f"{abs(lead):.2f} {'behind' if lead < 0 else 'ahead of'} {name}" for name, lead in leads.items())
        yield f"In nats a row, it is {' and '.join(gaps)}."
        if self.detection and self.detection.is_clear:
            yield f"A classifier spots its samples with an AUC of {self.detection.auc:.2f}, where 0.5 is ideal."

    def as_dict(self) -> dict[str, Any]:
        """The verdict and each finding, as plain data.

        Returns
        -------
        dict
        """
        return {"ok": self.ok, "verdict": self.verdict, "findings": [asdict(finding) for finding in self.findings]}

    def __repr__(self) -> str:
        return "\n".join([textwrap.fill(self.verdict, WIDTH), "", *map(str, self.findings)])


def diagnose(
    model: RBM,
    X_test: Any,
    X_train: Any = None,
    *,
    train_weight: Any = None,
    n_samples: int | None = None,
    random_state: Any = 0,
) -> Diagnosis:
    """Check a fitted RBM's likelihood, samples, hidden units and chains.

    The model's own sequence of draws is not disturbed.

    Parameters
    ----------
    model : RBM
    X_test : array, sparse matrix or data frame
        Rows that training did not see.
    X_train : the same, optional
        The training rows. The rival mixture and the checks for overfitting and copying need them. If `X_test` repeats
        more of them than chance explains, those rows are left out of it.
    train_weight : array of shape (n_training_rows,), optional
        The `sample_weight` that `fit` was given.
    n_samples : int, optional
        How many rows to draw: 1000, or fewer for a very wide model.
    random_state : int, RandomState, Generator or None

    Returns
    -------
    Diagnosis
    """
    if not isinstance(model, RBM):
        raise ValueError(f"diagnose needs a fitted RBM, not {type(model).__name__}.")
    model.log_partition(rows=X_test)
    with serial_blas():
        evidence = Evidence.gather(model, X_test, X_train, train_weight, n_samples, random_state)
        scores, means, pairs = Scores.of(evidence), compare_means(evidence), compare_pairs(evidence)
        distances, activity, mixing = Distances.of(evidence), Activity.of(evidence), Mixing.of(evidence)
        rival, energies, adversary = Rival.of(evidence), Energies.of(evidence), Adversary.of(evidence)
        detection = Detection.of(evidence, rival)
    correlations = check_pairs(evidence, pairs)
    findings = [
        check_likelihood(scores, misses_correlations=correlations.verdict == "problem"),
        check_rival(rival, scores),
        check_gap(scores),
        check_means(evidence, means),
        correlations,
        check_energy(energies),
        check_classifier(detection),
        check_adversarial(adversary),
        check_nearness(distances),
        check_hidden(activity),
        check_mixing(mixing),
    ]
    return Diagnosis(findings, evidence, scores, means, pairs, distances, activity, mixing, rival, energies, detection)
