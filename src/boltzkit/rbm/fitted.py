"""One value of the parameters, and all that has been worked out for it."""

import enum
import functools
from dataclasses import dataclass, field, replace

import numpy as np

from boltzkit.compute.threads import serial_blas
from boltzkit.rbm import public
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.data.decoding import Decoder
from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.data.rows import Rows, States
from boltzkit.rbm.inference.annealing import sweep_cost
from boltzkit.rbm.inference.mode_map import ModeMap, map_modes
from boltzkit.rbm.inference.partition import (
    LogPartition,
    annealed_log_partition,
    exact_log_partition,
    holds_more,
    is_better,
    is_enough,
)
from boltzkit.rbm.inference.search import EXPLORING_SWEEPS, explore, glance, redrawn_anchors, widened, with_neighbours
from boltzkit.rbm.model import Model

_TRIFLING_WORK = 3e8


class _Anchored(enum.Enum):
    """What a model knows of its modes."""

    NOT_AT_ALL = enum.auto()
    """It was given or edited, so it must be explored."""
    BY_ONE_SET = enum.auto()
    """It was loaded, or is still in training. The same anchors serve log Z and samples."""
    BY_DATA = enum.auto()
    """It finished training here. The data's anchors serve log Z, and all else gets anchors that are drawn anew."""


@dataclass
class Fitted:
    """Estimates of log Z are those of the public energy."""

    parameters: public.Parameters
    encoding: Encoding
    hidden_type: str
    anchors: np.ndarray | None = None
    """Hidden states in the model's modes: those that samples and gaps rely on, and that a file gets."""
    data_anchors: np.ndarray | None = None
    """Those that began at training rows. They owe nothing to annealing, so log Z is best checked by them."""
    log_partition: LogPartition | None = None
    """What scores use."""
    candidates: list[LogPartition] = field(default_factory=list)
    """Estimates that the user asked for, which were not enough to do without the automatic one."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name not in ("model", "decoder")}

    @functools.cached_property
    def model(self) -> Model:
        return public.internalise(self.parameters, self.encoding, self.hidden_type)

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.encoding, self.model.visible.scale)

    @functools.cached_property
    def energy_offset(self) -> float:
        return public.energy_offset(self.model, self.encoding)

    @property
    def n_hidden(self) -> int:
        return len(np.atleast_2d(self.parameters.components_))

    @property
    def _anchored(self) -> _Anchored:
        if self.data_anchors is None:
            return _Anchored.NOT_AT_ALL if self.anchors is None else _Anchored.BY_ONE_SET
        return _Anchored.BY_ONE_SET if self.data_anchors is self.anchors else _Anchored.BY_DATA

    def states(self, rows: Rows, binarises: bool = False) -> States:
        return States(rows, self.model.visible, binarises)

    def mode_map_for(self, engine: Engine, rows: Rows) -> ModeMap | None:
        """What gaps are annealed from, if there are any."""
        return self.mode_map(engine) if rows.has_gaps else None

    def mode_map(self, engine: Engine, model: Model | None = None) -> ModeMap:
        """Of the model, or of one that it gives when it is cooled or some columns are held fixed."""
        model = model or self.model
        if "mode_map" not in model.prepared:
            model.require_normalisable()
            with serial_blas():
                is_unknown = self._anchored is _Anchored.NOT_AT_ALL
                anchors = with_neighbours(model, explore(engine, model)) if is_unknown else self._anchors(engine)
                anchors = np.tile(anchors, model.hidden.size // anchors.shape[1])
                model.prepared["mode_map"] = map_modes(engine, model, anchors)
        return model.prepared["mode_map"]

    def _anchors(self, engine: Engine) -> np.ndarray:
        if self.anchors is None:
            self.anchors = redrawn_anchors(engine, self.model, self._mode_map_for_log_z(engine))
        return self.anchors

    def _mode_map_for_log_z(self, engine: Engine) -> ModeMap:
        model = self.model
        if "modes for log Z" not in model.prepared:
            anchors = self.anchors if self.data_anchors is None else self.data_anchors
            model.prepared["modes for log Z"] = (
                self.mode_map(engine) if anchors is None else map_modes(engine, model, with_neighbours(model, anchors))
            )
        return model.prepared["modes for log Z"]

    def search_from(self, engine: Engine, key: int, rows: Rows) -> None:
        """Take in the modes that rows lead to, if log Z had missed them. The anchors are then drawn anew."""
        model, old = self.model, self.log_partition
        model.require_normalisable()
        with serial_blas():
            if not (mode_map := widened(engine, model, self._mode_map_for_log_z(engine), rows)):
                return
            if old and not old.exact:
                found = annealed_log_partition(engine, model, mode_map, key).shifted(self.energy_offset)
                if not holds_more(found, old):
                    return
                self.log_partition = found
            self.anchors, self.candidates = redrawn_anchors(engine, model, mode_map), []
        model.prepared.clear()  # the samplers' plans were for the old map
        model.prepared["modes for log Z"] = mode_map

    def conclude(self, engine: Engine, key: int) -> None:
        """Work out all that needs the data's anchors, so that a file can do without them."""
        if self._anchored is _Anchored.BY_DATA:
            with serial_blas():
                self._anchors(engine)
            if not self.model.has_exact_log_partition:
                self.best_log_partition(engine, key)

    def best_log_partition(self, engine: Engine, key: int) -> LogPartition:
        if self.log_partition is None:
            self.model.require_normalisable()
            with serial_blas():
                found = exact_log_partition(engine, self.model)
                found = found or annealed_log_partition(engine, self.model, self._mode_map_for_log_z(engine), key)
            self.log_partition = found.shifted(self.energy_offset)
        for candidate in self.candidates:
            self.log_partition = candidate if is_better(candidate, self.log_partition) else self.log_partition
        self.candidates = []
        return self.log_partition

    def anneal(self, engine: Engine, key: int, n_chains: int, n_steps: int | None) -> LogPartition:
        """An estimate of log Z with the effort that the user asks for."""
        model = self.model
        model.require_normalisable()
        is_dear = self._anchored is _Anchored.NOT_AT_ALL and EXPLORING_SWEEPS * sweep_cost(model) > _TRIFLING_WORK
        with serial_blas():
            is_hasty = n_steps and is_dear and 2 * n_chains * n_steps < EXPLORING_SWEEPS
            mode_map = (
                glance(engine, model, n_steps // 10 + 2) if n_steps and is_hasty else self._mode_map_for_log_z(engine)
            )
            found = annealed_log_partition(engine, model, mode_map, key, n_chains, n_steps).shifted(self.energy_offset)
        if is_hasty:
            return replace(found, settled=False)
        if self.log_partition:
            self.log_partition = found if is_better(found, self.log_partition) else self.log_partition
        elif is_enough(found, model, n_chains):
            self.log_partition = found
        else:
            self.candidates.append(found)
        return found
