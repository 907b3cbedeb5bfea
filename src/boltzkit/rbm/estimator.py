"""The public RBM estimators."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from boltzkit.compute.arrays import dense
from boltzkit.compute.checks import COUNT, NONE, one_of, whole
from boltzkit.compute.random import derive, root_key
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm import likelihood, sampling
from boltzkit.rbm.chains import Chains, Walk
from boltzkit.rbm.columns.container import Cells, Container
from boltzkit.rbm.columns.encoding import Encoding
from boltzkit.rbm.columns.table import Table
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.fitted import Fitted, Parameters
from boltzkit.rbm.fitting import TrainableRBM
from boltzkit.rbm.gaps import Completer, Completion
from boltzkit.rbm.parameters import RBMParameters
from boltzkit.rbm.partition import LogPartition, annealed_log_partition, exact_log_partition
from boltzkit.rbm.pseudo import pseudo_log_likelihood
from boltzkit.rbm.rows import Rows, binarised
from boltzkit.rbm.units import HIDDEN_TYPES, Layer

_draw_lock = threading.Lock()


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TrainableRBM):
    """A restricted Boltzmann machine over columns of any mix of types, with gaps.

    Attributes
    ----------
    components_ : array of shape (n_components, n_units)
        The weights. A categorical or binned column has several units; `unit_names_` lists them.
    intercept_visible_, sigma_ : arrays of shape (n_units,)
    intercept_hidden_ : array of shape (n_components,)
    visible_ : dict
        Each column's type.
    labels_ : dict
        The labels of each categorical column.
    history_ : dict of lists
        epoch, score, reconstruction_error, hidden_activity, learning_rate and seconds.
    trials_ : list of dicts
        What the automatic policy tried. Each choice is kept under its parameter's name, as in `l1_`.
    notes_ : dict
        Your own JSON data, saved with the model. The command line keeps the shape of images here.
    """

    __doc__ = (__doc__ or "") + (RBMParameters.__doc__ or "")

    @property
    def visible_(self) -> dict[Any, str]:
        encoding = self._current().encoding
        return dict(zip(encoding.names, encoding.types.tolist(), strict=True))

    @property
    def labels_(self) -> dict[Any, list[Any]]:
        encoding = self._current().encoding
        return {encoding.names[column]: list(labels) for column, labels in encoding.labels.items()}

    @property
    def unit_names_(self) -> list[str]:
        return self._current().encoding.unit_names()

    def transform(self, X: Any) -> Any:
        """The hidden units' means given each row, of shape (n_rows, n_components)."""
        fitted, table, rows = self._read(X)
        dtype = np.float64 if table.container.dtypes[0] == "float64" else np.float32
        return self._hidden_means(fitted, rows, dtype)

    def inverse_transform(self, H: Any) -> Any:
        """The columns' means given hidden states; for a categorical column, its most probable label."""
        fitted, hidden = self._current(), check_array(H, dtype=(np.float64, np.float32))
        if hidden.shape[1] != fitted.hidden.size:
            raise ValueError(f"H has {hidden.shape[1]} columns, but the model has {fitted.hidden.size} hidden units.")
        container = fitted.encoding.container
        return container.build(self._visible_means(fitted, hidden, container))

    def reconstruct(self, X: Any) -> Any:
        """`inverse_transform` of `transform`, in a table like X."""
        fitted, table, rows = self._read(X)
        return table.like(self._visible_means(fitted, self._hidden_means(fitted, rows, np.float32), table.container))

    def gibbs(self, v: Any, n_steps: int = 1) -> Any:
        """Each row after `n_steps` sweeps of block Gibbs sampling."""
        COUNT.require("n_steps", n_steps)
        fitted, table, rows = self._read(v, "gibbs")
        model, key, states = fitted.scaled.model, self._next_key(), fitted.states(rows)
        model.require_normalisable()

        def sweep(engine: Engine, piece: slice) -> np.ndarray:
            plan = Walk(np.ones(n_steps + 1), key + piece.start)
            return fitted.decoder.draws(engine.walk(model, Chains(dense(states[piece])), plan).chains.visible, plan.key)

        numbers = self._engine().walk_by_slices(sweep, len(rows), model.size, table.container.number_type)
        return table.like(fitted.decoder.cells(numbers))

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        method: str = "auto",
        n_steps: int | None = None,
    ) -> Any:
        """New rows from the model, in a table like the training data.

        Parameters
        ----------
        given : mapping, optional
            Values at which some columns, named or numbered, are held.
        method : {"auto", "annealing", "tempering", "gibbs"}
            "auto" is exact where a layer is small, and otherwise annealing.
        n_steps : int, optional
            The length of the annealing, or of the burn-in.
        """
        COUNT.require("n_samples", n_samples)
        (NONE | COUNT).require("n_steps", n_steps)
        one_of(*sampling.METHODS).require("method", method)
        fitted, engine = self._current(), self._engine()
        (model, sigma), key = fitted.scaled, self._next_key()
        model.require_normalisable()
        encoding, states = fitted.encoding, np.full((n_samples, model.visible.size), np.nan, np.float32)
        if given:
            states[:] = encoding.encode(table := encoding.partial_row(given)).take(slice(None)) / sigma
        if (free := np.isnan(states[0])).any():
            rest = model if free.all() else model.given(states[0])
            with serial_blas():
                states[:, free] = sampling.sample(
                    engine, rest, lambda: fitted.atlas(engine, rest), n_samples, method, n_steps, key
                )
        numbers = engine.by_slices(lambda rows: fitted.decoder.draws(states[rows], key, rows.start), *states.shape)
        cells = fitted.decoder.cells(numbers)
        return encoding.container.build(_as_given(cells, table, map(encoding.names.index, given)) if given else cells)

    def impute(self, X: Any, n_draws: int | None = None) -> Any:
        """A copy of X with its gaps filled, given each row's known cells.

        By default a number gets its mean, and a label or bit its most probable value. With `n_draws`, the
        result is a list of that many tables, each a random draw.
        """
        (NONE | COUNT).require("n_draws", n_draws)
        fitted, table, rows = self._read(X)
        decoder, key = fitted.decoder, self._next_key() if n_draws else 0
        numbers = np.zeros((n_draws or 1, len(rows), table.n_columns))
        gaps = np.zeros(numbers.shape[1:], bool)
        for at, known, found in self._completions(fitted, rows, None if n_draws else "visible", n_draws or 0, key):
            gaps[at] = fitted.encoding.gaps_by_column(known)
            draws = [decoder.draws(found.draws[:, draw], key, draw, at[0]) for draw in range(n_draws or 0)]
            numbers[:, at] = draws or decoder.guesses(found.mean)
        tables = [table.filled(decoder.cells(each), gaps) for each in numbers]
        return tables if n_draws else tables[0]

    def free_energy(self, X: Any) -> np.ndarray:
        """F of each row, where p = exp(-F) / Z. Gaps are summed out."""
        fitted, _, rows = self._read(X)
        return -self._log_masses(fitted, rows, binarise=False) - fitted.energy_offset

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood in nats, the same on every call.

        Gaps are marginalised. Grey values under Bernoulli units are scored as bits drawn from them, with
        a seed fixed by the row's content.
        """
        fitted, _, rows = self._read(X)
        log_z = self._log_partition(fitted)
        if not log_z.settled:
            warnings.warn(
                f"The estimate of log Z is unsettled: its two directions differ by "
                f"{abs(log_z.reverse - log_z.forward):.2f} nats, with a standard error of {log_z.standard_error:.2f}. "
                f"The scores share that doubt. log_partition(n_steps={4 * log_z.n_steps}) works on it longer.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self._log_masses(fitted, rows, binarise=True) - log_z.value

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood, in nats a row."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def baseline_score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood if the columns were independent, with the training data's marginals."""
        fitted, _, rows = self._read(X)
        if self._training is None:
            raise ValueError("The baseline needs the training data's marginals, and this model was not trained here.")
        layer, sigma = fitted.encoding.layer, np.ones(rows.n_units)
        field = layer.field_for_mean(self._training.learner.visible_offset, self._training.n_rows)

        def compute(piece: slice) -> np.ndarray:
            units = binarised(layer, rows.take(piece)).astype(np.float64)
            return np.asarray(np.nansum(units * field + layer.log_base(units) - layer.log_partition(field), axis=1))

        scores = self._engine().by_slices(compute, len(rows), rows.n_units)
        return scores + fitted.encoding.log_density_offset(rows, sigma)

    def pseudo_log_likelihood(self, X: Any, exact: bool = True) -> np.ndarray:
        """For each row, the sum over columns of log p(column | the rest).

        `exact=False` takes one column, fixed by the row's content, times the number of columns.
        """
        fitted, _, rows = self._read(X, "pseudo_log_likelihood")
        model, sigma = fitted.scaled
        if not model.visible.is_discrete:
            raise ValueError(
                "A Gaussian column's conditional has no closed form, so there is no exact pseudo-likelihood. "
                "Use score_samples."
            )
        scores = pseudo_log_likelihood(self._engine(), model, fitted.states(rows, binarises=True), exact)
        return scores + fitted.encoding.log_density_offset(rows, sigma)

    def log_partition(self, n_chains: int | None = None, n_steps: int | None = None) -> LogPartition:
        """log Z: exact where a layer is small, and otherwise annealed until forward and reverse agree.

        Giving `n_chains` or `n_steps` asks for annealing. Later scores use that estimate if it is the most precise.
        A large model that was not trained here is searched for far-off modes only if that costs less than the
        annealing that is asked for; without the search, the estimate does not count as settled.
        """
        fitted = self._current()
        if n_chains is None and n_steps is None:
            found = self._log_partition(fitted)
        else:
            (NONE | whole(2)).require("n_chains", n_chains)
            (NONE | COUNT).require("n_steps", n_steps)
            with serial_blas():
                found = fitted.anneal(self._engine(), self._key, n_chains or 128, n_steps)
        offset = fitted.energy_offset
        return replace(
            found, value=found.value + offset, forward=found.forward + offset, reverse=found.reverse + offset
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.positive_only = self.visible == "bernoulli"
        return tags

    def _read(self, X: Any, needs_whole_rows: str = "") -> tuple[Fitted, Table, Rows]:
        fitted = self._current()
        table = fitted.encoding.read(X, type(self).__name__)
        rows = fitted.encoding.encode(table)
        if needs_whole_rows and rows.has_gaps:
            raise ValueError(f"{needs_whole_rows} needs complete rows, and these have gaps (NaN). Call impute first.")
        return fitted, table, rows

    def _next_key(self) -> int:
        with _draw_lock:
            self._draws += 1
            return derive(self._key, "draw", self._draws)

    def _log_partition(self, fitted: Fitted) -> LogPartition:
        if fitted.log_partition is None:
            model, engine = fitted.scaled.model, self._engine()
            model.require_normalisable()
            with serial_blas():
                exact = exact_log_partition(engine, model)
                fitted.log_partition = exact or annealed_log_partition(engine, model, fitted.atlas(engine), self._key)
        return fitted.log_partition

    def _log_masses(self, fitted: Fitted, rows: Rows, binarise: bool) -> np.ndarray:
        engine, (model, sigma) = self._engine(), fitted.scaled
        masses = likelihood.log_masses(engine, model, fitted.atlas_for(engine, rows), fitted.states(rows, binarise))
        return masses + fitted.encoding.log_density_offset(rows, sigma)

    def _completions(
        self, fitted: Fitted, rows: Rows, means: Any, n_draws: int = 0, key: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Completion]]:
        if rows.has_gaps:
            engine = self._engine()
            completer = Completer(engine, fitted.scaled.model, fitted.atlas(engine), means, n_draws, key)
            yield from completer.each_piece(fitted.states(rows))

    def _hidden_means(self, fitted: Fitted, rows: Rows, dtype: Any) -> np.ndarray:
        means = self._engine().hidden_means(fitted.scaled.model, fitted.states(rows), dtype)
        for numbers, _, found in self._completions(fitted, rows, "hidden"):
            means[numbers] = found.mean
        return means

    def _visible_means(self, fitted: Fitted, hidden: np.ndarray, container: Container) -> Cells:
        engine, decoder = self._engine(), fitted.decoder
        model = engine.quick(fitted.scaled.model)

        def compute(rows: slice) -> np.ndarray:
            return decoder.means(model.visible_means(hidden[rows]))

        return decoder.cells(engine.by_slices(compute, len(hidden), model.size, container.number_type), are_means=True)


def _as_given(cells: Cells, given: Table, columns: Iterable[int]) -> Cells:
    """Held numbers come back as they were given, not as rounded or drawn within their bins."""
    numbers, keep_type = cells.numbers.astype(float), cells.keep_type.copy()
    for column in set(columns) - set(cells.labels):
        numbers[:, column] = value = given.column(column)[0]
        keep_type[column] &= value == round(value)
    return Cells(numbers, cells.labels, keep_type)


@dataclass(repr=False, eq=False)
class BernoulliRBM(RBM):
    """An `RBM` whose visible units are all Bernoulli. Values in [0, 1] are read as probabilities."""

    __doc__ = (__doc__ or "") + "\n" + (RBMParameters.__doc__ or "")
    visible: ClassVar[str] = "bernoulli"  # type: ignore[misc]

    @classmethod
    def from_parameters(cls, components: Any, intercept_visible: Any, intercept_hidden: Any, **parameters: Any) -> Self:
        """A fitted model with the energy -a·v - b·h - v·W·h. `components` is Wᵀ, of shape (hidden, visible)."""
        weights, *biases = (np.array(array, np.float64) for array in (components, intercept_visible, intercept_hidden))
        do_match = [bias.shape for bias in biases] == [weights.shape[1:], weights.shape[:1]]
        if weights.ndim != 2 or not weights.size or not do_match:
            raise ValueError(
                "components must have shape (hidden, visible), to match the intercepts. Got "
                f"{weights.shape}, with visible {biases[0].shape} and hidden {biases[1].shape}."
            )
        estimator = cls(len(weights), **parameters)
        estimator._settings()
        encoding = Encoding.blank(Container("numpy", ["uint8"]), np.full(weights.shape[1], "bernoulli"))
        hidden = Layer(HIDDEN_TYPES[estimator.hidden](len(weights)))
        fitted = Fitted(Parameters(weights, biases[0], biases[1], np.ones(weights.shape[1])), encoding, hidden)
        fitted.scaled.model.require_normalisable()
        estimator._show(fitted, None)
        estimator._key, estimator._draws, estimator.trials_ = root_key(estimator.random_state), 0, []
        return estimator


@dataclass(repr=False, eq=False)
class GaussianRBM(RBM):
    """An `RBM` whose visible units are all Gaussian, each with its own learned σ."""

    __doc__ = (__doc__ or "") + "\n" + (RBMParameters.__doc__ or "")
    visible: ClassVar[str] = "gaussian"  # type: ignore[misc]
