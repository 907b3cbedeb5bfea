"""The public RBM estimators."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from boltzkit.compute.arrays import dense
from boltzkit.compute.checks import COUNT, NONE, one_of, real, whole
from boltzkit.compute.random import Random, derive, root_key
from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.backend.chains import Chains, SweepPlan
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.container import Cells, Container
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.draws import Draws
from boltzkit.rbm.fitted import Fitted
from boltzkit.rbm.fitting import TrainableRBM
from boltzkit.rbm.given import fitted_from_arrays
from boltzkit.rbm.inference import cooling, likelihood, sampling
from boltzkit.rbm.inference.gaps import Completer, Completion
from boltzkit.rbm.inference.partition import LogPartition
from boltzkit.rbm.inference.pseudo import pseudo_log_likelihood
from boltzkit.rbm.parameters import RBMParameters

_TEMPERATURE = real(lambda x: x >= cooling.LEAST_TEMPERATURE, f"from {cooling.LEAST_TEMPERATURE} up")


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TrainableRBM):
    """A restricted Boltzmann machine over columns of any mix of types, with gaps.

    Attributes
    ----------
    components_ : array of shape (n_components, n_units)
        The weights. A categorical or binned column has several units; `unit_names_` lists them.
    intercept_visible_, sigma_ : arrays of shape (n_units,)
    intercept_hidden_ : array of shape (n_components,)
    hidden_parameters_ : dict of arrays of shape (n_components,)
        The hidden units' own parameters. Only "drelu" has any: gamma_plus, gamma_minus, theta_plus and theta_minus.
    visible_parameters_ : dict of arrays
        The same for visible types of your own, under "type.name".
    hidden_ : str
        The hidden units' type.
    h_samples_ : array of shape (n_chains, n_components)
        The hidden states of the persistent chains, where training left them. A finished model's file lacks them.
    chains_ : table of n_chains rows
        Visible rows drawn from those.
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

    @property
    def h_samples_(self) -> np.ndarray:
        training = getattr(self, "_training", None)
        if training is None or not len(chains := training.learner.chains):
            raise AttributeError("This model has no persistent chains: it was loaded, given, or trained by CD.")
        return np.array(chains[training.recipe.rungs - 1 :: training.recipe.rungs])

    @property
    def chains_(self) -> Any:
        hidden, fitted, model = self.h_samples_, self._current(), self._training.result()  # type: ignore[union-attr]
        states = model.visible.sample(model.visible_field(hidden), Random(self._draws.key, "chains", self.n_iter_))
        return fitted.encoding.container.build(fitted.decoder.cells(fitted.decoder.draws(states, self._draws.key)))

    @classmethod
    def from_parameters(
        cls,
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        *,
        sigma: Any = 1.0,
        labels: Any = None,
        hidden_parameters: Mapping[str, Any] | None = None,
        visible_parameters: Mapping[str, Any] | None = None,
        **parameters: Any,
    ) -> Self:
        """Make a fitted model from its parameters, as the attributes of the same names hold them.

        Parameters
        ----------
        components : array of shape (n_components, n_units)
        intercept_visible : array of shape (n_units,)
        intercept_hidden : array of shape (n_components,)
        sigma : float or array of shape (n_units,)
            Of the Gaussian columns. An array has 1 for the other units.
        labels : list, or mapping from column to list, optional
            Of the categorical columns, in the order of their units.
        hidden_parameters, visible_parameters : mapping from name to number or array, optional
            Those that are left out have the values at which training starts.
        **parameters
            Of the constructor. `hidden` gives the hidden type. `visible` gives one type for all the columns, or
            maps every column, in order, to its own; by default they are bits, or categorical if there are labels.

        Returns
        -------
        RBM
        """
        estimator = cls(len(np.atleast_2d(components)), **parameters)
        arrays, own = (components, intercept_visible, intercept_hidden), (hidden_parameters, visible_parameters)
        fitted = fitted_from_arrays(arrays, estimator._settings(), sigma, labels, *own)
        estimator._show(fitted, None, None, Draws(root_key(estimator.random_state)))
        return estimator

    def transform(self, X: Any) -> Any:
        """The hidden units' means given each row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows, n_components)
        """
        fitted, table, rows = self._read(X)
        dtype = np.float64 if table.container.dtypes[0] == "float64" else np.float32
        return self._hidden_means(fitted, rows, dtype)

    def inverse_transform(self, H: Any) -> Any:
        """The columns' means given hidden states; for a categorical column, its most probable label.

        Parameters
        ----------
        H : array of shape (n_rows, n_components)

        Returns
        -------
        table of shape (n_rows, n_columns), like the training data
        """
        fitted, hidden = self._current(), check_array(H, dtype=(np.float64, np.float32))
        if hidden.shape[1] != fitted.n_hidden:
            raise ValueError(f"H has {hidden.shape[1]} columns, but the model has {fitted.n_hidden} hidden units.")
        container = fitted.encoding.container
        return container.build(self._visible_means(fitted, hidden, container))

    def reconstruct(self, X: Any) -> Any:
        """`inverse_transform` of `transform`.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        table like X
        """
        fitted, table, rows = self._read(X)
        return table.like(self._visible_means(fitted, self._hidden_means(fitted, rows, np.float32), table.container))

    def gibbs(self, v: Any, n_steps: int = 1) -> Any:
        """Each row after `n_steps` sweeps of block Gibbs sampling.

        Parameters
        ----------
        v : table of shape (n_rows, n_columns), or one row of shape (n_columns,)
            Without gaps.
        n_steps : int

        Returns
        -------
        table like v
        """
        COUNT.require("n_steps", n_steps)
        if not hasattr(v, "columns") and np.ndim(v) == 1:
            return self.gibbs(np.reshape(v, (1, -1)), n_steps)[0]
        fitted, table, rows = self._read(v, "gibbs")
        model, key, states = fitted.model, self._next_key(team := self._engine()), fitted.states(rows)
        model.require_normalisable()

        def sweep(engine: Engine, piece: slice) -> np.ndarray:
            plan = SweepPlan(np.ones(n_steps + 1), key + piece.start)
            return fitted.decoder.draws(
                engine.run_chains(model, Chains(dense(states[piece])), plan).chains.visible, plan.key
            )

        numbers = team.run_by_slices(sweep, len(rows), model, table.container.number_type)
        return table.like(fitted.decoder.cells(numbers))

    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Mapping[Any, Any] | None = None,
        method: str = "auto",
        n_steps: int | None = None,
        random_state: Any = None,
        temperature: float = 1,
    ) -> Any:
        """New rows from the model.

        Parameters
        ----------
        n_samples : int
        given : mapping, optional
            Values at which some columns, named or numbered, are held.
        method : {"auto", "annealing", "tempering", "gibbs"}
            "auto" is exact where a layer is small, and otherwise annealing.
        n_steps : int, optional
            The length of the annealing, or of the burn-in.
        random_state : int, RandomState or Generator, optional
            For this call alone.
        temperature : float
            Rows come from p(v) to the power 1 / temperature, so a value below 1 gives likelier ones.

        Returns
        -------
        table of shape (n_samples, n_columns), like the training data
        """
        COUNT.require("n_samples", n_samples)
        (NONE | COUNT).require("n_steps", n_steps)
        one_of(*sampling.METHODS).require("method", method)
        _TEMPERATURE.require("temperature", temperature)
        fitted, engine = self._current(), self._engine()
        model, encoding, key = fitted.model, fitted.encoding, self._next_key(engine, random_state)
        model.require_normalisable()
        states = np.full((n_samples, model.visible.size), np.nan, np.float32)
        if given:
            states[:] = model.visible.states_of(encoding.encode(table := encoding.partial_row(given)).take(slice(None)))
        if (free := np.isnan(states[0])).any():
            rest, effort = model if free.all() else model.given(states[0]), (n_samples, method, n_steps, key)
            with serial_blas():
                states[:, free] = cooling.sample(
                    engine, rest, lambda each: fitted.mode_map(engine, each), 1 / temperature, *effort
                )
        numbers = engine.by_slices(lambda rows: fitted.decoder.draws(states[rows], key, rows.start), *states.shape)
        cells = fitted.decoder.cells(numbers)
        return encoding.container.build(_as_given(cells, table, encoding, given) if given else cells)

    def impute(self, X: Any, n_draws: int | None = None) -> Any:
        """A copy of X with its gaps filled, given each row's known cells.

        By default a number gets its mean, and a label or bit its most probable value.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        n_draws : int, optional
            The number of random completions to make.

        Returns
        -------
        table like X, or a list of `n_draws` of them
        """
        (NONE | COUNT).require("n_draws", n_draws)
        fitted, table, rows = self._read(X)
        decoder, key = fitted.decoder, self._next_key(self._engine()) if n_draws else 0
        numbers = np.zeros((n_draws or 1, len(rows), table.n_columns))
        gaps = np.zeros(numbers.shape[1:], bool)
        for at, known, found in self._completions(fitted, rows, None if n_draws else "visible", n_draws or 0, key):
            gaps[at] = fitted.encoding.gaps_by_column(known)
            draws = [decoder.draws(found.draws[:, draw], key, draw, at[0]) for draw in range(n_draws or 0)]
            numbers[:, at] = draws or decoder.guesses(found.mean)
        tables = [table.filled(decoder.cells(each), gaps) for each in numbers]
        return tables if n_draws else tables[0]

    def free_energy(self, X: Any) -> np.ndarray:
        """F of each row, where p = exp(-F) / Z. Gaps are summed out.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        fitted, _, rows = self._read(X)
        return -self._log_masses(fitted, rows, binarise=False) - fitted.energy_offset

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood in nats, the same on every call.

        Gaps are marginalised. Grey values under Bernoulli units are scored as bits drawn from them, with
        a seed fixed by the row's content.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        fitted, _, rows = self._read(X)
        log_z = self.log_partition()
        if not log_z.settled:
            warnings.warn(
                f"The estimate of log Z is unsettled: its two directions differ by "
                f"{abs(log_z.reverse - log_z.forward):.2f} nats, with a standard error of {log_z.standard_error:.2f}. "
                f"The scores share that doubt. log_partition(n_steps={4 * log_z.n_steps}) works on it longer.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self._log_masses(fitted, rows, binarise=True) - (log_z.value - fitted.energy_offset)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood, in nats a row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def baseline_score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood if the columns were independent, with the training data's marginals.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        fitted, _, rows = self._read(X)
        if self._record is None:
            raise ValueError("The baseline needs the training data's marginals, and this model was not trained here.")
        marginals = self._record.unit_means, np.ones(rows.n_units), self._record.seen.n_rows
        return likelihood.independent_scores(self._engine(), fitted.encoding, rows, *marginals)

    def pseudo_log_likelihood(self, X: Any, exact: bool = True) -> np.ndarray:
        """For each row, the sum over columns of log p(column | the rest) (Besag, 1975).

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            Of discrete columns, without gaps.
        exact : bool
            False takes one column, fixed by the row's content, times the number of columns.

        Returns
        -------
        array of shape (n_rows,)
        """
        fitted, _, rows = self._read(X, "pseudo_log_likelihood")
        model = fitted.model
        if not model.visible.is_discrete:
            raise ValueError(
                "A Gaussian column's conditional has no closed form, so there is no exact pseudo-likelihood. "
                "Use score_samples."
            )
        scores = pseudo_log_likelihood(self._engine(), model, fitted.states(rows, binarises=True), exact)
        return scores + fitted.encoding.log_density_offset(rows, model.visible.scale)

    def log_partition(
        self, n_chains: int | None = None, n_steps: int | None = None, *, rows: Any = None
    ) -> LogPartition:
        """log Z: exact where a layer is small, and otherwise annealed until forward and reverse agree.

        The annealing is that of Salakhutdinov and Murray (2008), run both ways and joined by Bennett's ratio.

        Parameters
        ----------
        n_chains, n_steps : int, optional
            Giving either asks for annealing. Scores use the best estimate so far. A large model that was not
            trained here is searched for far-off modes only if that costs less than this annealing; without
            the search, the estimate does not count as settled.
        rows : array, sparse matrix or data frame of shape (n_rows, n_columns), optional
            Also search for modes from these rows. If they lead to mass that had been missed, later scores and
            samples include it; otherwise nothing changes. A model's file gets nothing that began at them.

        Returns
        -------
        LogPartition
        """
        (NONE | whole(2)).require("n_chains", n_chains)
        (NONE | COUNT).require("n_steps", n_steps)
        fitted, engine, key = self._current(), self._engine(), self._draws.key
        is_automatic = n_chains is None and n_steps is None
        if rows is not None:
            starts = self._read(rows)[2]
            if not (is_automatic and fitted.model.has_exact_log_partition):
                fitted.search_from(engine, key, starts)
        if is_automatic:
            return fitted.best_log_partition(engine, key)
        return fitted.anneal(engine, key, n_chains or 128, n_steps)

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

    def _next_key(self, engine: Engine, random_state: Any = None) -> int:
        key = (
            self._draws.next_key(self.random_state)
            if random_state is None
            else derive(root_key(random_state), "draw", 1)
        )
        return int(engine.ranks.first(key))

    def _log_masses(self, fitted: Fitted, rows: Rows, binarise: bool) -> np.ndarray:
        engine, model = self._engine(), fitted.model
        masses = likelihood.log_masses(engine, model, fitted.mode_map_for(engine, rows), fitted.states(rows, binarise))
        return masses + fitted.encoding.log_density_offset(rows, model.visible.scale)

    def _completions(
        self, fitted: Fitted, rows: Rows, means: Any, n_draws: int = 0, key: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Completion]]:
        if rows.has_gaps:
            engine = self._engine()
            completer = Completer(engine, fitted.model, fitted.mode_map(engine), means, n_draws, key)
            yield from completer.each_piece(fitted.states(rows))

    def _hidden_means(self, fitted: Fitted, rows: Rows, dtype: Any) -> np.ndarray:
        means = self._engine().hidden_means(fitted.model, fitted.states(rows), dtype)
        for numbers, _, found in self._completions(fitted, rows, "hidden"):
            means[numbers] = found.mean
        return means

    def _visible_means(self, fitted: Fitted, hidden: np.ndarray, container: Container) -> Cells:
        engine, decoder = self._engine(), fitted.decoder
        model = engine.quick(fitted.model)

        def compute(rows: slice) -> np.ndarray:
            return decoder.means(model.visible_means(hidden[rows]))

        return decoder.cells(engine.by_slices(compute, len(hidden), model.size, container.number_type), are_means=True)


def _as_given(cells: Cells, given: Table, encoding: Encoding, names: Iterable[Any]) -> Cells:
    """Held numbers come back as they were given, not as rounded or drawn within their bins."""
    numbers, keep_type = cells.numbers.astype(float), cells.keep_type.copy()
    for column in set(map(encoding.names.index, names)) - set(cells.labels):
        numbers[:, column] = value = given.column(column)[0]
        keep_type[column] &= value == round(value) and _has_room(encoding.container, column, value)
    return Cells(numbers, cells.labels, keep_type)


def _has_room(container: Container, column: int, value: float) -> bool:
    """Whether a frame's column of integers is wide enough. An array checks its own type."""
    name = "" if container.library == "numpy" else str(container.dtypes[column]).lower().removesuffix("[pyarrow]")
    return not re.fullmatch(r"u?int(8|16|32|64)", name) or np.iinfo(name).min <= value <= np.iinfo(name).max


@dataclass(repr=False, eq=False)
class BernoulliRBM(RBM):
    """An `RBM` whose visible units are all Bernoulli. Values in [0, 1] are read as probabilities."""

    __doc__ = (__doc__ or "") + "\n" + (RBMParameters.__doc__ or "")
    visible: ClassVar[str] = "bernoulli"  # type: ignore[misc]


@dataclass(repr=False, eq=False)
class GaussianRBM(RBM):
    """An `RBM` whose visible units are all Gaussian, each with its own learned σ."""

    __doc__ = (__doc__ or "") + "\n" + (RBMParameters.__doc__ or "")
    visible: ClassVar[str] = "gaussian"  # type: ignore[misc]
