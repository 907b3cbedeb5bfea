"""The scikit-learn estimator."""

import math
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from boltzkit import storage
from boltzkit.compute.progress import progress_bar
from boltzkit.compute.random import generator, root_key
from boltzkit.compute.threads import serial_blas
from boltzkit.nmf.activations import solve_activations
from boltzkit.nmf.cells import Cells, lit_lines, survey, tidy, unknown_lines, without_cells_in
from boltzkit.nmf.fitting import Fit, divergence, factorise
from boltzkit.nmf.losses import KULLBACK_LEIBLER, Loss, beta_of, count_stray_zeros, suited_loss
from boltzkit.nmf.objective import Settings
from boltzkit.nmf.parameters import FLOATS, asked_loss, masked_as_nan, read_factor, read_loss, read_settings
from boltzkit.nmf.starts import Factors, random_start, svd_start, with_fixed

_ITERATIONS_A_CHUNK = 30
_HOLD = 0.3  # counts overstate how firmly earlier rows hold H, since their activations could give way too
_HEADROOM = 2  # predictions of missing cells, over the largest known one
_SAVED: dict[str, Any] = {
    "beta_loss_": read_loss,
    "components_": np.asarray,
    "floor_": float,
    "loss_": float,
    "loss_curve_": np.asarray,
    "n_iter_": int,
    "n_samples_seen_": int,
    "_counts": np.asarray,
    "_usual_row": np.asarray,
    "_largest": float,
    "_silent": np.asarray,
}


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Non-negative matrix factorisation, X ≈ W @ H, under a β-divergence.

    NaN, or the mask of a masked array, marks a missing cell, which is left out of the loss.

    Parameters
    ----------
    n_components : int or "auto"
        The rank, fixed components included. "auto" takes it from a given H or from `fixed_components`,
        and otherwise is the shorter side of X.
    beta_loss : {"auto", "itakura-saito", "kullback-leibler", "frobenius"} or float
        The divergence; the names stand for β = 0, 1 and 2. "auto" is Kullback-Leibler if X is whole numbers, or has
        zeros outside rows and columns that are all zero, and otherwise Itakura-Saito.
    solver : {"accelerated", "mu", "cd"}
        "mu" is the plain multiplicative updates of Févotte and Idier, as in scikit-learn. "cd" is the accelerated
        solver under the Frobenius loss, where it is coordinate descent.
    init : {None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"}
        None is "custom" when `fit` is given W and H, and otherwise "random".
    n_init : int
        Starts to try; the lowest objective wins. All after the first are random.
    fixed_components : array of shape (n_fixed, n_features), optional
        The first rows of `components_`, which are not learned.
    tol : float
        Stop once ten iterations have lowered the objective by less than this share each. 0 never stops.
    max_iter : int
        The most iterations of a start, and of `transform`.
    alpha_W, alpha_H, l1_ratio : float
        Penalties, scaled as in scikit-learn. `alpha_H="same"` follows `alpha_W`.
    device : str
        "cpu", or with PyTorch "cuda", "cuda:N" or "torch:cpu".
    n_jobs : int, optional
        Threads; every usable core by default. Results do not depend on it.
    random_state : int, Generator or RandomState, optional
    verbose : bool
        Show a progress bar.
    shuffle : bool
        scikit-learn's option for "cd". It has no effect: momentum needs the coordinates in one order.

    Attributes
    ----------
    beta_loss_ : str or float
        The divergence that was minimised, by name if it has one.
    components_ : ndarray of shape (n_components, n_features)
        H.
    loss_ : float
        The divergence of the fitted data, floored at `floor_`, from W @ H.
    reconstruction_err_ : float
        sqrt(2 * loss_), as in scikit-learn.
    loss_curve_ : ndarray of shape (n_iter_,)
        The objective, which is the divergence plus the penalties, after each iteration. It never rises.
    floor_ : float
        What zeros count as: 0 for β > 0, else 1e-10 of the mean, or the least positive cell if that is less.
    n_components_, n_iter_, n_samples_seen_ : int
    """

    beta_loss_: Loss
    n_samples_seen_: int
    _silent: np.ndarray

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        beta_loss: str | float = "auto",
        solver: str = "accelerated",
        init: str | None = None,
        n_init: int = 1,
        fixed_components: Any = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        device: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | int = False,
        shuffle: bool = False,
    ) -> None:
        self.n_components = n_components
        self.beta_loss = beta_loss
        self.solver = solver
        self.init = init
        self.n_init = n_init
        self.fixed_components = fixed_components
        self.tol = tol
        self.max_iter = max_iter
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.shuffle = shuffle

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn `components_`. The arguments are those of `fit_transform`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
        y : None
            Ignored.
        W : array of shape (n_samples, n_components), optional
        H : array of shape (n_components, n_features), optional

        Returns
        -------
        self
        """
        self._fit(X, W, H)
        return self

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> np.ndarray:
        """Learn `components_`, and return the activations W.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
        y : ignored
        W, H : arrays of shapes (n_samples, n_components) and (n_components, n_features), optional
            The start. They are not changed.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self._fit(X, W, H)

    def partial_fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn from one more chunk of rows. `W` and `H` start the first chunk.

        Earlier rows are remembered as one weight for each entry of `components_`. `loss_`,
        `loss_curve_` and `n_iter_` describe the last chunk. `beta_loss="auto"` turns to Kullback-Leibler
        for good at the first chunk that calls for it.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
        y : None
            Ignored.
        W : array of shape (n_samples, n_components), optional
        H : array of shape (n_components, n_features), optional

        Returns
        -------
        self
        """
        is_first = not hasattr(self, "components_")
        values = self._values(X, reset=is_first)
        loss = self._loss_to_learn(values, is_chunk=True)
        cells, settings = survey(values, beta_of(loss)), read_settings(self, loss)
        settings = replace(settings, max_iter=min(settings.max_iter, _ITERATIONS_A_CHUNK))
        rows, fixed = cells.values.shape[0], self._fixed()
        with serial_blas():
            if is_first:
                start = self._start(cells, self._given(cells, W, H), fixed, root_key(self.random_state), 0, True)
                self._remember_start(start[1], cells)
            elif loss != self.beta_loss_:
                self._recount(settings.beta)
            self.beta_loss_, self._silent = loss, np.empty(0, int)
            if not cells.is_blank:
                self._learn_chunk(cells, 0 if fixed is None else len(fixed), settings)
        self.n_samples_seen_ += rows
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The activations W that fit X best with `components_`.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_components)
        """
        return self._transform(*self._new_rows(X))

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The model's data, W @ H.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            The activations W.

        Returns
        -------
        array of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        activations = check_array(X, accept_sparse=True, dtype=FLOATS)
        if activations.shape[1] != self.n_components_:
            raise ValueError(f"Expected activations of {self.n_components_} components; got {activations.shape[1]}.")
        return np.asarray(activations @ self.components_)

    def impute(self, X: Any) -> np.ndarray:
        """X as a dense array, with each NaN replaced by the model's value.

        The known cells need not bound the model in a gap, so a prediction is held to twice the
        largest cell of its own row or of the training data, whichever is more.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        array of shape (n_samples, n_features)
        """
        cells, settings = self._new_rows(X)
        values = cells.values.toarray() if cells.is_sparse else cells.values.copy()
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        gapped = values[rows]
        predicted = self._transform(replace(cells, values=cells.values[rows]), settings) @ self.components_
        most = _HEADROOM * np.fmax.reduce(gapped, axis=1, keepdims=True, dtype=np.float64, initial=self._largest)
        values[rows] = np.where(np.isnan(gapped), np.minimum(predicted, most), gapped)
        return np.asarray(values)

    def save(self, path: storage.PathLike) -> None:
        """Write a model file that `boltzkit.load` reads. The loaded model runs on the CPU.

        Parameters
        ----------
        path : path
        """
        check_is_fitted(self)
        seed = self.random_state if isinstance(self.random_state, Integral) else None
        parameters = {**self.get_params(), "fixed_components": self._fixed(), "random_state": seed, "device": "cpu"}
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None
        fitted = {name: getattr(self, name) for name in _SAVED}
        storage.write(path, "NMF", {"parameters": parameters, "fitted": fitted, "feature_names": names})

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        model = cls(**content["parameters"])
        implied = {"beta_loss_": asked_loss(model), "_silent": np.empty(0, int)}  # by files from before "auto"
        fitted = implied | content["fitted"]
        for name, kind in _SAVED.items():
            setattr(model, name, kind(fitted[name]))
        read_settings(model, model.beta_loss_)
        rank, model.n_features_in_ = read_factor(model.components_, "components_", (None, None)).shape
        if (model._counts.shape, model._usual_row.shape) != (model.components_.shape, (rank,)):
            raise ValueError("the arrays' shapes do not agree")
        model._silent = np.arange(model.n_features_in_)[model._silent].ravel()  # raises unless they number columns
        if content["feature_names"] is not None:
            model.feature_names_in_ = np.array(content["feature_names"], object)
        return model

    @property
    def n_components_(self) -> int:
        return len(self.components_)

    @property
    def reconstruction_err_(self) -> float:
        return math.sqrt(2 * self.loss_)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _values(self, X: Any, reset: bool) -> Any:
        options = {"accept_sparse": "csr", "dtype": FLOATS, "ensure_all_finite": False}
        return tidy(validate_data(self, masked_as_nan(X), reset=reset, **options))

    def _new_rows(self, X: Any) -> tuple[Cells, Settings]:
        check_is_fitted(self)
        settings = read_settings(self, loss if (loss := asked_loss(self)) is not None else self.beta_loss_)
        return survey(self._values(X, reset=False), settings.beta), settings

    def _loss_to_learn(self, values: Any, is_chunk: bool) -> Loss:
        if (loss := asked_loss(self)) is None:
            if is_chunk and hasattr(self, "components_") and (self.beta_loss_ == KULLBACK_LEIBLER or len(self._silent)):
                return KULLBACK_LEIBLER
            return suited_loss(values, is_chunk)
        if beta_of(loss) <= 0 and (zeros := count_stray_zeros(values, is_chunk=False)):
            warnings.warn(
                f"The data has zeros in {zeros:,} of its cells, outside rows and columns that are all zero. The "
                f"loss {loss!r} is infinite at zero, so W @ H can be far off in the other cells. Use the "
                "Kullback-Leibler loss, add a noise floor to the data, or make unmeasured cells NaN.",
                stacklevel=3 if is_chunk else 4,
            )
        return loss

    def _fixed(self) -> np.ndarray | None:
        if self.fixed_components is None:
            return None
        return read_factor(self.fixed_components, "fixed_components", (None, self.n_features_in_))

    def _given(self, cells: Cells, W: Any, H: Any) -> Factors | None:
        if W is None and H is None and self.init != "custom":
            return None
        if W is None or H is None or self.init not in (None, "custom"):
            raise ValueError('A start of your own needs both W and H, with init="custom" or None.')
        rank = self.n_components if isinstance(self.n_components, int | np.integer) else None
        components = read_factor(H, "H", (rank, cells.values.shape[1]))
        return read_factor(W, "W", (cells.values.shape[0], len(components))), components

    def _rank(self, cells: Cells, given: Factors | None, fixed: np.ndarray | None, is_chunk: bool) -> int:
        (rows, columns), n_fixed = cells.values.shape, 0 if fixed is None else len(fixed)
        most = columns if is_chunk and self.init is None else min(rows, columns)
        asked = int(self.n_components) if isinstance(self.n_components, int | np.integer) else None
        rank = len(given[1]) if given else asked or n_fixed or most
        if rank < n_fixed:
            raise ValueError(f"n_components={rank} is fewer than the {n_fixed} fixed components, which it includes.")
        if rank > most and str(self.init).startswith("nndsvd"):
            raise ValueError(
                f"n_components={rank} is impossible for init={self.init!r}: with n_samples={rows} and "
                f"n_features={columns}, the rank is at most {most}. For an overcomplete dictionary, leave init out."
            )
        return rank

    def _start(
        self, cells: Cells, given: Factors | None, fixed: np.ndarray | None, key: int, number: int, is_chunk: bool
    ) -> Factors:
        rank, random = self._rank(cells, given, fixed, is_chunk), generator(key, "start", number)
        if given and not number:
            return given if fixed is None else (given[0], np.concatenate([fixed, given[1][len(fixed) :]]))
        if number or self.init in (None, "random") or cells.is_blank:
            return with_fixed(random_start(cells, rank, random), fixed)
        return with_fixed(svd_start(cells, rank, random, str(self.init)), fixed)

    def _fit(self, X: Any, W: Any, H: Any) -> np.ndarray:
        values = self._values(X, reset=True)
        loss = self._loss_to_learn(values, is_chunk=False)
        cells, settings = survey(values, beta_of(loss)), read_settings(self, loss)
        if cells.has_gaps and unknown_lines(cells).all():
            raise ValueError("Every cell of the data is missing (NaN), so there is nothing to learn from.")
        given, fixed = self._given(cells, W, H), self._fixed()
        best = self._best_of_starts(cells, given, fixed, settings)
        if settings.tol and not best.converged:
            words = f"The objective was still falling after max_iter={self.max_iter} iterations."
            warnings.warn(words, ConvergenceWarning, stacklevel=3)
        self._keep(best)
        self.beta_loss_, self._silent = loss, _silent_columns(cells)
        self._counts, self._usual_row = best.counts, best.activations.mean(axis=0, dtype=np.float64)
        self.floor_, self._largest, self.n_samples_seen_ = cells.floor, cells.largest, cells.values.shape[0]
        if not (best.converged and settings.is_accelerated):
            return best.activations
        # A row can have several local minima. Solving afresh finds the one that `transform` will.
        activations = self._transform(cells, settings)
        with serial_blas():
            self.loss_ = max(divergence(cells, activations, self.components_, settings), 0.0)
        return activations

    def _best_of_starts(self, cells: Cells, given: Factors | None, fixed: np.ndarray | None, settings: Settings) -> Fit:
        best, n_fixed, key = None, 0 if fixed is None else len(fixed), root_key(self.random_state)
        with serial_blas(), progress_bar(bool(self.verbose)) as show:
            for number in range(self.n_init):

                def report(iteration: int, objective: float, number: int = number) -> None:
                    share = (number + iteration / settings.max_iter) / self.n_init
                    show(share, f"iteration {iteration}, objective {objective:.6g}")

                fit = factorise(cells, self._start(cells, given, fixed, key, number, False), n_fixed, settings, report)
                best = fit if best is None or fit.curve[-1] < best.curve[-1] else best
            assert best is not None
            show(1, f"{len(best.curve)} iterations, objective {best.curve[-1]:.6g}")
        if cells.has_gaps:
            _fill_unknown(best.activations, unknown_lines(cells))
            _fill_unknown(best.components[n_fixed:].T, unknown_lines(cells.transposed()))
        return best

    def _keep(self, fit: Fit) -> None:
        self.components_, self.loss_ = fit.components, max(fit.loss, 0.0)
        self.loss_curve_, self.n_iter_ = fit.curve, len(fit.curve)

    def _remember_start(self, components: np.ndarray, cells: Cells) -> None:
        self.components_, self._counts = components.astype(cells.values.dtype), np.zeros(components.shape)
        self._usual_row, self.floor_, self.n_samples_seen_ = np.zeros(len(components)), cells.floor, 0
        self.loss_, self.loss_curve_, self.n_iter_, self._largest = 0.0, np.empty(0), 0, 0.0

    def _recount(self, beta: float) -> None:
        """The weights of earlier rows under another loss, as if each had been the usual row."""
        parts = self._usual_row[:, None] * self.components_
        whole = parts.sum(axis=0)
        self._counts = self.n_samples_seen_ * parts * np.where(whole > 0, whole, 1) ** (beta - 1)

    def _learn_chunk(self, cells: Cells, n_fixed: int, settings: Settings) -> None:
        rows, seen = cells.values.shape[0], self.n_samples_seen_
        self.floor_ = min(self.floor_, cells.floor) if self._counts.any() else cells.floor
        start = self._transform(cells, replace(settings, max_iter=5)), self.components_
        # Early rows were fitted with poor components, so their weight fades as more arrive.
        counts = self._counts * (seen / (seen + rows))
        fit = factorise(cells, start, n_fixed, settings, lambda *_: None, counts * _HOLD)
        if cells.has_gaps:
            _fill_unknown(fit.components[n_fixed:].T, unknown_lines(cells.transposed()) & ~counts.any(axis=0))
        self._keep(fit)
        self._counts, self._largest = counts + fit.counts, max(self._largest, cells.largest)
        self._usual_row = (seen * self._usual_row + fit.activations.sum(axis=0, dtype=np.float64)) / (seen + rows)

    def _transform(self, cells: Cells, settings: Settings) -> np.ndarray:
        # H is at the floor in a column of zeros, so a value there would blow its row's activations up.
        cells = without_cells_in(cells, self._silent)
        with serial_blas():
            activations = solve_activations(cells, self.components_, self.floor_ or cells.floor, settings)
        if cells.has_gaps:
            activations[unknown_lines(cells)] = self._usual_row
        return activations


def _silent_columns(cells: Cells) -> np.ndarray:
    """The numbers of the columns whose known cells are all floored zeros."""
    if not cells.floor or cells.smallest > cells.floor or cells.is_blank:
        return np.empty(0, int)
    return np.flatnonzero(~lit_lines(cells.values, axis=0) & ~unknown_lines(cells.transposed()))


def _fill_unknown(factor: np.ndarray, unknown: np.ndarray) -> None:
    """A row or column of the data with no known cell is predicted as the average one."""
    factor[unknown] = factor[~unknown].mean(axis=0)
