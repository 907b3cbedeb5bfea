"""`fit` and `partial_fit`: from the user's data to a published model."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from boltzkit import storage
from boltzkit.compute.device import find_device
from boltzkit.compute.random import root_key
from boltzkit.compute.ranks import join
from boltzkit.compute.threads import count_threads, serial_blas
from boltzkit.rbm import persistence, stream
from boltzkit.rbm.chunks import learn_chunk
from boltzkit.rbm.columns.choose import fit_encoding
from boltzkit.rbm.columns.encoding import Encoding
from boltzkit.rbm.columns.table import Table
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.feed import Feed
from boltzkit.rbm.fitted import Fitted, Parameters, publish
from boltzkit.rbm.parameters import RBMParameters
from boltzkit.rbm.policy import Policy
from boltzkit.rbm.recipe import Recipe
from boltzkit.rbm.rows import Rows, split_weights
from boltzkit.rbm.settings import checked, first_recipe, resumed_recipe
from boltzkit.rbm.supervisor import Supervisor
from boltzkit.rbm.trainer import Trainer
from boltzkit.rbm.training import Training
from boltzkit.rbm.units import HIDDEN_TYPES, Layer

_STATE = ("_key", "_draws", "trials_")
_CHOICES = (
    *("n_components", "method", "k", "n_chains", "batch_size", "optimizer"),
    *("learning_rate", "learning_rate_decay", "l1", "sigma_learning_rate"),
)


def _copied_on_first_use(name: str) -> Any:
    """Until the user has asked for an array, no call need look for edits to it."""
    return functools.cached_property(lambda self: np.array(getattr(self._published().parameters, name)))


class TrainableRBM(RBMParameters):
    """The part of `RBM` that trains, and that keeps the fitted attributes and the model in step."""

    components_, intercept_visible_, intercept_hidden_, sigma_ = map(_copied_on_first_use, Parameters._fields)
    trials_: list[dict[str, Any]]
    notes_: dict[str, Any]
    _fitted: Fitted
    _training: Training | None
    _key: int
    _draws: int

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        callback: Callable[[Self], bool | None] | None = None,
        checkpoint: storage.PathLike | None = None,
    ) -> Self:
        """Train on the rows of X. After Ctrl-C the estimator holds the model so far.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
            NaN or null marks a missing cell. A large memory map, HDF5 data set or `boltzkit.io.open_rows`
            source is streamed.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
        callback : function of the estimator, optional
            Called after each new row of `history_`. Returning True stops training.
        checkpoint : path, optional
            The model is saved here every ten seconds, and when training stops for any reason but an error.
        """
        settings, engine = self._settings(), self._engine()
        began, resuming = engine.ranks.now(), self.warm_start and hasattr(self, "_fitted")
        key = self._key if resuming else int(engine.ranks.first(root_key(self.random_state)))
        encoding, rows, feed = self._open(X, sample_weight, resuming, key)
        n_rows, begin = feed.n_draws if feed else len(rows), self._starter(encoding, key)
        recipe = first_recipe(settings, encoding.layer, n_rows, streaming=False)
        policy = Policy(settings, recipe, rows, n_rows, begin, engine, key, began)
        earlier_trials = self.trials_ if resuming else []

        def publish(trainer: Trainer) -> None:
            self._publish(trainer.training, encoding, key, policy.trials or earlier_trials)

        def save() -> None:
            if checkpoint and engine.ranks.rank == 0:
                self.save(checkpoint)

        with serial_blas():
            resumed = self._resumed(settings, recipe, rows, streaming=False) if resuming else None
            run = Supervisor(policy, feed, publish, save if checkpoint else None, callback and (lambda: callback(self)))
            run.carry_out(resumed, show_progress=bool(self.verbose) and engine.ranks.rank == 0)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a chunk of rows. The first chunk fixes the columns' types, labels and scales."""
        settings, resuming = self._settings(), hasattr(self, "_fitted")
        encoding, rows = self._read_for_training(X, sample_weight, resuming)
        engine = self._engine()
        key = self._key if resuming else int(engine.ranks.first(root_key(self.random_state)))
        recipe = first_recipe(settings, encoding.layer, len(rows), streaming=True)
        with serial_blas():
            training = self._resumed(settings, recipe, rows, streaming=True) if resuming else None
            if training is None:
                training = self._starter(encoding, key)(recipe, rows)
            else:
                training.see(rows)
            learn_chunk(training, rows, engine)
        self._publish(training, encoding, key, self.trials_ if resuming else [])
        return self

    def save(self, path: storage.PathLike) -> None:
        """Write the model, and all that resuming needs, to one safetensors file. `boltzkit.load` reads it."""
        kind = next(cls.__name__ for cls in type(self).__mro__ if cls.__module__ == "boltzkit.rbm.estimator")
        storage.write(path, kind, self._content())

    def _content(self) -> dict[str, Any]:
        fitted = self._current()
        return {
            "parameters": persistence.plain_parameters(self.get_params(), self._settings()),
            "fitted": persistence.plain_fitted(fitted),
            "training": persistence.plain_training(self._training),
            "state": {name: getattr(self, name) for name in _STATE},
            "notes": self.notes_,
        }

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        estimator = cls(**persistence.restore_parameters(content["parameters"]))
        fitted = persistence.restore_fitted(content["fitted"])
        estimator._show(fitted, persistence.restore_training(content["training"], fitted))
        for name in _STATE:
            setattr(estimator, name, content["state"][name])
        estimator.notes_ = dict(content["notes"])
        return estimator

    def _settings(self) -> dict[str, Any]:
        return checked({name: getattr(self, name) for name in self.__dataclass_fields__})

    def _engine(self) -> Engine:
        device = find_device(self.device)
        if not self.distributed:
            return Engine(count_threads(self.n_jobs), device=device)
        ranks, on_this_machine = join(device), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        threads = count_threads(self.n_jobs) if self.n_jobs else max(1, count_threads(None) // on_this_machine)
        return Engine(threads, device=ranks.device, ranks=ranks)

    def _open(self, X: Any, sample_weight: Any, resuming: bool, key: int) -> tuple[Encoding, Rows, Feed | None]:
        """Data larger than memory gives a feed, and the rows are then a sample of it."""
        if not (stream.is_source(X) and stream.is_large(X)):
            encoding, rows = self._read_for_training(X[:] if stream.is_source(X) else X, sample_weight, resuming)
            return encoding, rows.for_many_passes(), None
        if sample_weight is not None:
            raise ValueError("sample_weight needs the data in memory. Load it first, for example with np.array(X).")
        owner, (sample, with_extremes) = type(self).__name__, stream.survey(X, self.visible, key)
        encoding = self._fitted.encoding if resuming else fit_encoding(Table(with_extremes), self.visible, self.whiten)
        encoding.encode(encoding.read(with_extremes, owner))  # refuses bad values now, not hours later
        return encoding, encoding.encode(encoding.read(sample, owner)), stream.Stream(X, encoding, owner)

    def _read_for_training(self, X: Any, sample_weight: Any, resuming: bool) -> tuple[Encoding, Rows]:
        table = self._fitted.encoding.read(X, type(self).__name__) if resuming else Table(X)
        numbers, weights = split_weights(sample_weight, table.n_rows)
        table = table if numbers is None else table.select(numbers)
        encoding = self._fitted.encoding if resuming else fit_encoding(table, self.visible, self.whiten)
        return encoding, replace(encoding.encode(table), weights=weights)

    def _starter(self, encoding: Encoding, key: int) -> Callable[[Recipe, Rows], Training]:
        def begin(recipe: Recipe, rows: Rows) -> Training:
            hidden = Layer(HIDDEN_TYPES[self.hidden](recipe.n_components))
            return Training.begin(recipe, encoding.layer, hidden, rows, encoding.least_sigma(self.min_sigma), key)

        return begin

    def _resumed(self, settings: dict[str, Any], fresh: Recipe, rows: Rows, streaming: bool) -> Training | None:
        """The run so far, under the present parameters; None if it had not got past its trials."""
        fitted, training = self._current(), self._training
        if training and training.is_trial and not streaming:
            return None
        if self.n_components not in ("auto", fitted.hidden.size) or self.hidden != fitted.hidden.blocks[0].name:
            raise ValueError(
                "n_components and hidden cannot change while training goes on. Fit afresh, with warm_start=False."
            )
        fresh = replace(fresh, n_components=fitted.hidden.size)
        if training is None or training.is_broken:
            self._training = training = self._starter(fitted.encoding, self._key)(fresh, rows)
            training.adopt(fitted.scaled, rows)
        elif training.was_edited:
            training.adopt(fitted.scaled, rows)
        training.replan(resumed_recipe(training.recipe, fresh, settings, streaming))
        return training

    def _publish(self, training: Training, encoding: Encoding, key: int, trials: list[dict[str, Any]]) -> None:
        scaled = training.result(np.float32)
        self._show(Fitted(publish(scaled, encoding), encoding, scaled.model.hidden, training.anchors), training)
        self._key, self._draws, self.trials_ = key, 0, list(trials)

    def _show(self, fitted: Fitted, training: Training | None) -> None:
        """Set the public attributes."""
        self._fitted, self._training = fitted, training
        self.notes_ = getattr(self, "notes_", {})
        for name in (*Parameters._fields, "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.n_components_ = self._n_features_out = fitted.hidden.size
        self.n_features_in_, names = len(fitted.encoding.types), fitted.encoding.container.names
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        self.history_ = {name: list(values) for name, values in training.history.items()} if training else {}
        self.n_iter_ = training.epoch if training else 0
        for name in _CHOICES if training else ():
            setattr(self, name + "_", getattr(training.recipe, name))  # type: ignore[union-attr]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _published(self) -> Fitted:
        if not hasattr(self, "_fitted"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def _current(self) -> Fitted:
        """The model that the public attributes describe, which the user may have changed."""
        fitted, shown = self._published(), {name: vars(self)[name] for name in Parameters._fields if name in vars(self)}
        if any(not np.array_equal(array, getattr(fitted.parameters, name)) for name, array in shown.items()):
            parameters = fitted.parameters._replace(**{name: np.array(array) for name, array in shown.items()})
            self._fitted = Fitted(parameters, fitted.encoding, fitted.hidden)
            if self._training:
                self._training.was_edited = True
        return self._fitted
