"""`fit` and `partial_fit`: from the user's data to a published model."""

import copy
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
from boltzkit.compute.ranks import Ranks, join
from boltzkit.compute.threads import count_threads, serial_blas
from boltzkit.rbm import format, public
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.choose import fit_encoding
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows, split_weights
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.draws import Draws
from boltzkit.rbm.fitted import Fitted
from boltzkit.rbm.parameters import RBMParameters
from boltzkit.rbm.train import stream
from boltzkit.rbm.train.feed import Feed
from boltzkit.rbm.train.policy import Policy
from boltzkit.rbm.train.scales import follow_scales
from boltzkit.rbm.train.settings import checked, first_recipe
from boltzkit.rbm.train.start import Starter
from boltzkit.rbm.train.state import Record, Training
from boltzkit.rbm.train.supervisor import Supervisor
from boltzkit.rbm.train.trainer import Trainer

_CHOICES = (
    *("method", "k", "n_chains", "batch_size", "optimizer"),
    *("learning_rate", "learning_rate_decay", "l1", "l1_squared", "sigma_learning_rate"),
)


def _copied_on_first_use(name: str) -> Any:
    """Until the user has asked for an array, no call need look for edits to it."""
    return functools.cached_property(lambda self: public.copy_of(getattr(self._published().parameters, name)))


class TrainableRBM(RBMParameters):
    """The part of `RBM` that trains, and that keeps the fitted attributes and the model in step."""

    components_, intercept_visible_, intercept_hidden_, sigma_, hidden_parameters_, visible_parameters_ = map(
        _copied_on_first_use, public.Parameters._fields
    )
    notes_: dict[str, Any]
    _fitted: Fitted
    _record: Record | None
    _training: Training | None
    """None for a model that came from elsewhere, or from a finished model's file."""
    _is_edited: bool
    """Whether the parameters are no longer those of `_training`."""
    _draws: Draws
    _is_commanded = False
    """The command line resumes only the plan that it began, and saves the finished model itself."""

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
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional
        callback : function of the estimator, optional
            Called after each new row of `history_`. It may edit the parameters. Returning True stops training.
        checkpoint : path, optional
            The model is saved here every ten seconds, and when training stops for any reason but an error.

        Returns
        -------
        self
        """
        settings, engine = self._settings(), self._engine()
        began, resuming = engine.ranks.now(), self.warm_start and hasattr(self, "_fitted")
        draws = self._draws if resuming else self._new_draws(engine)
        encoding, rows, feed = self._open(X, sample_weight, resuming, draws.key)
        n_rows, starter = feed.n_draws if feed else len(rows), Starter(settings, encoding, draws.key)
        recipe, resumed, record = first_recipe(settings, encoding.layer, rows, n_rows, streaming=False), None, None
        if resuming and not ((record := self._record) and record.is_trial):
            recipe = replace(recipe, n_components=self.n_components_)
            with serial_blas():
                resumed = starter.resume(
                    self._current(), record, self._reusable_training(), recipe, rows, streaming=False
                )
            if record and resumed.finished and not (self._is_commanded or record.is_of(rows)):
                # A new plan. It gets no trials, since the model may have seen the rows that they hold out.
                settings, resumed, record = settings | {"early_stopping": False}, None, None
                starter = replace(starter, model=self._current().model)
        policy = Policy(settings, recipe, rows, n_rows, starter, engine, began)

        def publish(training: Training, is_trial: bool) -> None:
            self._publish(training, encoding, draws, record.trials if record and resumed else policy.trials, is_trial)

        def save(is_over: bool = False) -> None:
            if checkpoint and engine.ranks.rank == 0:
                storage.write(checkpoint, self._kind(), self._content(may_conclude=is_over))

        def call_back() -> bool:
            stops = bool(callback and callback(self))
            if self._reusable_training() is None:  # which takes up the callback's edits
                raise ValueError("A callback cannot change the number of hidden units.")
            return stops

        with serial_blas():
            run = Supervisor(policy, feed, publish, save if checkpoint else None, call_back if callback else None)
            run.carry_out(resumed, show_progress=bool(self.verbose) and engine.ranks.rank == 0)
        if self._is_finished() and not self._is_commanded:
            save(is_over=True)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over a chunk of rows. The first chunk fixes the columns' types and labels.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_rows, n_columns)
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        self
        """
        settings, resuming = self._settings(), hasattr(self, "_fitted")
        encoding, rows = self._read_for_training(X, sample_weight, resuming)
        engine = self._engine()
        draws = self._draws if resuming else self._new_draws(engine)
        recipe, starter = (
            first_recipe(settings, encoding.layer, rows, len(rows), streaming=True),
            Starter(settings, encoding, draws.key),
        )
        with serial_blas():
            if resuming:
                training = starter.resume(
                    self._current(), self._record, self._reusable_training(), recipe, rows, streaming=True
                )
                encoding, rows = follow_scales(training, encoding, rows, self.min_sigma)
                training.see(rows)
            else:
                training = starter.begin(recipe, rows)
            trainer, n_records = Trainer(training, rows, engine), len(training.history.get("epoch", ()))
            next(filter(None, trainer.run()))
            trainer.remember_gaps()
            if len(training.history["epoch"]) > n_records:
                trainer.keeper.renew_anchors()
        self._publish(training, encoding, draws, self.trials_ if resuming else [], is_trial=False)
        return self

    def save(self, path: storage.PathLike) -> None:
        """Write the model to one safetensors file, which `boltzkit.load` reads.

        A finished model's file holds nothing that began at a training row, and has log Z, which is estimated now if
        it has not been. An unfinished plan, or a `partial_fit` model, gives a checkpoint: it resumes exactly, and is
        as private as the data.

        Parameters
        ----------
        path : path
            An earlier file stays whole until the new one is.
        """
        storage.write(path, self._kind(), self._content())

    def _kind(self) -> str:
        return next(cls.__name__ for cls in type(self).__mro__ if cls.__module__ == "boltzkit.rbm.estimator")

    def _content(self, may_conclude: bool = True) -> dict[str, Any]:
        fitted, settings = self._current(), self._settings()
        fitted.model.size  # noqa: B018 (bad parameters are refused before any file is touched)
        if is_final := may_conclude and self._is_finished():
            # One process of a job may save alone, and must then still make the same calls as the others.
            fitted = copy.copy(fitted) if self.distributed else fitted
            fitted.conclude(replace(self._engine(), ranks=Ranks()), self._draws.key)
        training = None if is_final else self._reusable_training()
        saved = format.Saved(
            format.settings_of(self.get_params(), settings), fitted, self._record, training, self._draws, self.notes_
        )
        return format.content_of(saved, is_final)

    @classmethod
    def _from_content(cls, content: dict[str, Any]) -> Self:
        saved = format.restored(content)
        estimator = cls(**saved.settings)
        estimator._show(saved.fitted, saved.record, saved.training, saved.draws)
        estimator.notes_ = saved.notes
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

    def _new_draws(self, engine: Engine) -> Draws:
        return Draws(int(engine.ranks.first(root_key(self.random_state))))

    def _open(self, X: Any, sample_weight: Any, resuming: bool, key: int) -> tuple[Encoding, Rows, Feed | None]:
        """Data larger than memory gives a feed, and the rows are then a sample of it."""
        if not (stream.is_source(X) and stream.is_large(X)):
            encoding, rows = self._read_for_training(X[:] if stream.is_source(X) else X, sample_weight, resuming)
            return encoding, rows.for_many_passes(), None
        if sample_weight is not None:
            raise ValueError("sample_weight needs the data in memory. Load it first, for example with np.array(X).")
        owner, (sample, with_extremes) = type(self).__name__, stream.survey(X, self.visible, key)
        encoding = self._encoding(Table(with_extremes), resuming)
        encoding.encode(encoding.read(with_extremes, owner))  # refuses bad values now, not hours later
        return encoding, encoding.encode(encoding.read(sample, owner)), stream.Stream(X, encoding, owner)

    def _read_for_training(self, X: Any, sample_weight: Any, resuming: bool) -> tuple[Encoding, Rows]:
        table = self._fitted.encoding.read(X, type(self).__name__) if resuming else Table(X)
        numbers, weights = split_weights(sample_weight, table.n_rows)
        encoding = self._encoding(table := table if numbers is None else table.select(numbers), resuming)
        return encoding, replace(encoding.encode(table), weights=weights)

    def _encoding(self, table: Table, resuming: bool) -> Encoding:
        return self._fitted.encoding if resuming else fit_encoding(table, self.visible, self.whiten, self.fit_intercept)

    def _reusable_training(self) -> Training | None:
        """The state of the last run, with the user's edits, unless an error or a pruning has spoiled it."""
        fitted, training = self._current(), self._training
        if training is None or training.is_mid_step or fitted.n_hidden != training.recipe.n_components:
            return None
        if self._is_edited:
            training.adopt(fitted.model, None)
            self._is_edited = False
        return training

    def _is_finished(self) -> bool:
        return self._record is None or self._record.is_finished

    def _publish(
        self, training: Training, encoding: Encoding, draws: Draws, trials: list[dict[str, Any]], is_trial: bool
    ) -> None:
        model, record, anchors = training.result(np.float32), training.record(trials, is_trial), training.modes.anchors
        # A finished model's own anchors are drawn when they are first needed.
        own_anchors = None if record.is_finished else anchors
        fitted = Fitted(public.publish(model, encoding), encoding, model.hidden.blocks[0].name, own_anchors, anchors)
        self._show(fitted, record, training, draws)

    def _show(self, fitted: Fitted, record: Record | None, training: Training | None, draws: Draws) -> None:
        """Set the public attributes."""
        self._fitted, self._record, self._training, self._draws, self._is_edited = (
            fitted,
            record,
            training,
            draws,
            False,
        )
        self.notes_ = getattr(self, "notes_", {})
        for name in (*public.Parameters._fields, "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.hidden_ = fitted.hidden_type
        self.n_features_in_, names = len(fitted.encoding.types), fitted.encoding.container.names
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        self.history_, self.trials_ = (record.history, record.trials) if record else ({}, [])
        self.n_iter_ = record.clock.epoch if record else 0
        for name in _CHOICES if record else ():
            setattr(self, name + "_", getattr(record.recipe, name))  # type: ignore[union-attr]

    @property
    def n_components_(self) -> int:
        """The number of hidden units."""
        return self._current().n_hidden

    _n_features_out = n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _published(self) -> Fitted:
        if not hasattr(self, "_fitted"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def _current(self) -> Fitted:
        """The model that the public attributes describe, which the user may have changed."""
        fitted = self._published()
        shown = {name: vars(self)[name] for name in public.Parameters._fields if name in vars(self)}
        if not all(public.are_equal(value, getattr(fitted.parameters, name)) for name, value in shown.items()):
            parameters = fitted.parameters._replace(**{name: public.copy_of(value) for name, value in shown.items()})
            self._fitted, self._is_edited = Fitted(parameters, fitted.encoding, fitted.hidden_type), True
        return self._fitted
