"""A model of users' columns, and its public parameters in the users' own units."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from boltzkit.compute.threads import serial_blas
from boltzkit.rbm.annealing import sweep_cost
from boltzkit.rbm.atlas import EXPLORING_SWEEPS, Atlas, chart, explore, glance
from boltzkit.rbm.columns.decoding import Decoder
from boltzkit.rbm.columns.encoding import Encoding
from boltzkit.rbm.engine import Engine
from boltzkit.rbm.model import Model
from boltzkit.rbm.partition import LogPartition, annealed_log_partition
from boltzkit.rbm.rows import Rows, States
from boltzkit.rbm.training import Scaled
from boltzkit.rbm.units import Layer

_TRIFLING_WORK = 3e8


class Parameters(NamedTuple):
    """The estimator's attributes of these names. Units come in the order of their columns."""

    components_: np.ndarray
    intercept_visible_: np.ndarray
    intercept_hidden_: np.ndarray
    sigma_: np.ndarray


def publish(scaled: Scaled, encoding: Encoding) -> Parameters:
    (model, sigma), (centre, spread), order = scaled, encoding.unit_scaling, encoding.public_order
    sigma, span = sigma * spread, model.visible.continuous
    hidden = model.hidden_bias - np.einsum("v,vh", (centre / sigma)[span], model.weights[span])
    weights = model.weights if encoding.keeps_order else model.weights[order]
    return Parameters(weights.T, (centre + sigma * model.visible_bias)[order], hidden, sigma[order])


def internalise(parameters: Parameters, encoding: Encoding, hidden: Layer) -> Scaled:
    """The inverse of `publish`, for parameters that the user may have set."""
    visible, (centre, spread) = encoding.layer, encoding.unit_scaling
    shapes = (hidden.size, visible.size), (visible.size,), (hidden.size,), (visible.size,)
    for name, array, shape in zip(Parameters._fields, parameters, shapes, strict=True):
        if np.shape(array) != shape:
            raise ValueError(f"{name} must have shape {shape}; it has {np.shape(array)}.")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or infinity.")
    units, span = np.argsort(encoding.public_order), visible.continuous
    weights, bias, sigma = (np.asarray(array, np.float64).T[units] for array in (*parameters[:2], parameters.sigma_))
    if (sigma <= 0).any() or (np.delete(sigma, span) != 1).any():
        raise ValueError("sigma_ must be positive, and 1 for units that are not Gaussian.")
    hidden_bias = parameters.intercept_hidden_ + np.einsum("v,vh", (centre / sigma)[span], weights[span])
    model = Model(visible, hidden, np.ascontiguousarray(weights), (bias - centre) / sigma, hidden_bias)
    return Scaled(model, sigma / spread)


@dataclass
class Fitted:
    """All that has been worked out for one value of the parameters."""

    parameters: Parameters
    encoding: Encoding
    hidden: Layer
    anchors: np.ndarray | None = None
    log_partition: LogPartition | None = None
    """Of `scaled.model`."""

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name not in ("scaled", "decoder")}

    @functools.cached_property
    def scaled(self) -> Scaled:
        return internalise(self.parameters, self.encoding, self.hidden)

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.encoding, self.scaled.sigma)

    def states(self, rows: Rows, binarises: bool = False) -> States:
        return States(rows, self.encoding.layer, self.scaled.sigma, binarises)

    def atlas_for(self, engine: Engine, rows: Rows) -> Atlas | None:
        """What gaps are annealed from, if there are any."""
        return self.atlas(engine) if rows.has_gaps else None

    def atlas(self, engine: Engine, model: Model | None = None) -> Atlas:
        """Of the model, or of one that it gives when some columns are held fixed."""
        model = model or self.scaled.model
        if "atlas" not in model.prepared:
            model.require_normalisable()
            with serial_blas():
                anchors = explore(engine, model) if self.anchors is None else self.anchors
                model.prepared["atlas"] = chart(engine, model, anchors)
        return model.prepared["atlas"]

    def anneal(self, engine: Engine, key: int, n_chains: int, n_steps: int | None) -> LogPartition:
        """An estimate of log Z with the effort that the user asks for."""
        model, kept = self.scaled.model, self.log_partition
        model.require_normalisable()
        is_dear = self.anchors is None and EXPLORING_SWEEPS * sweep_cost(model) > _TRIFLING_WORK
        if n_steps and is_dear and 2 * n_chains * n_steps < EXPLORING_SWEEPS:
            atlas = glance(engine, model, n_steps // 10 + 2)
            return replace(annealed_log_partition(engine, model, atlas, key, n_chains, n_steps), settled=False)
        found = annealed_log_partition(engine, model, self.atlas(engine), key, n_chains, n_steps)
        is_better = kept and found.n_steps > kept.n_steps and found.standard_error < 2 * kept.standard_error
        if kept and is_better and not kept.settled:
            self.log_partition = found
        return found

    @functools.cached_property
    def energy_offset(self) -> float:
        """The public free energy plus the log-density, less the internal log Z.

        The public energy has (v - a)²/2σ², where the internal one drops a²/2σ² and works on v/σ.
        """
        (model, sigma), encoding = self.scaled, self.encoding
        span = model.visible.continuous
        return float(np.log(sigma * encoding.unit_scaling[1]).sum() - np.sum(model.visible_bias[span] ** 2) / 2)
