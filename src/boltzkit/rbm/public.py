"""A model's parameters as users see them: in the order of the columns, and in the columns' own units."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boltzkit.rbm.data.encoding import Encoding
from boltzkit.rbm.model import LOG_SIGMA, Model
from boltzkit.rbm.units import UNIT_TYPES, Layer

_LOG_SIGMA = LOG_SIGMA.removeprefix("visible.")


class Parameters(NamedTuple):
    """The estimator's attributes of these names."""

    components_: np.ndarray
    intercept_visible_: np.ndarray
    intercept_hidden_: np.ndarray
    sigma_: np.ndarray
    hidden_parameters_: dict[str, np.ndarray]
    visible_parameters_: dict[str, np.ndarray]


def copy_of(parameter: Any) -> Any:
    """Of one of the `Parameters`."""
    if isinstance(parameter, Mapping):
        return {name: np.array(array) for name, array in parameter.items()}
    return np.array(parameter)


def are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)
    return np.array_equal(one, other)


def publish(model: Model, encoding: Encoding) -> Parameters:
    (centre, spread), order, span = encoding.unit_scaling, encoding.public_order, encoding.gaussian
    sigma = model.visible.scale * spread
    hidden_bias = model.hidden_bias - np.einsum("v,vh", (centre / sigma)[span], model.weights[span])
    weights = model.weights if encoding.keeps_order else model.weights[order]
    biases = (centre + sigma * model.visible_bias)[order], hidden_bias
    return Parameters(
        weights.T, *biases, sigma[order], own_parameters(model.hidden, False), own_parameters(model.visible, True)
    )


def internalise(parameters: Parameters, encoding: Encoding, hidden_type: str) -> Model:
    """The inverse of `publish`, for parameters that the user may have set. They may have fewer hidden units."""
    visible, (centre, spread), span = encoding.layer, encoding.unit_scaling, encoding.gaussian
    hidden = Layer(UNIT_TYPES["hidden"][hidden_type](max(1, len(np.atleast_2d(parameters.components_)))))
    shapes = (hidden.size, visible.size), (visible.size,), (hidden.size,), (visible.size,)
    for name, array, shape in zip(Parameters._fields, parameters, shapes, strict=False):
        _require(name, array, shape)
    units = np.argsort(encoding.public_order)
    weights, bias, sigma = (np.asarray(array, np.float64).T[units] for array in (*parameters[:2], parameters.sigma_))
    if (sigma <= 0).any() or (np.delete(sigma, span) != 1).any():
        raise ValueError("sigma_ must be positive, and 1 for units that are not Gaussian.")
    own = _internal("visible_parameters_", parameters.visible_parameters_, visible, True)
    visible = visible.with_parameters(own | {_LOG_SIGMA: np.log(sigma / spread)[span]})
    hidden = hidden.with_parameters(_internal("hidden_parameters_", parameters.hidden_parameters_, hidden, False))
    hidden_bias = parameters.intercept_hidden_ + np.einsum("v,vh", (centre / sigma)[span], weights[span])
    return Model(visible, hidden, np.ascontiguousarray(weights), (bias - centre) / sigma, hidden_bias)


def energy_offset(model: Model, encoding: Encoding) -> float:
    """The public free energy plus the log-density, less the internal log Z.

    The public energy has (v - a)²/2σ², where the internal one drops a²/2σ² and works on v/σ.
    """
    log_sigma = model.visible.log_scale + np.log(encoding.unit_scaling[1])
    return float(log_sigma.sum() - np.sum(model.visible_bias[encoding.gaussian] ** 2) / 2)


def own_parameters(layer: Layer, names_types: bool) -> dict[str, np.ndarray]:
    """All but σ. A layer that may mix types puts the type before each name."""
    names = _names(layer, names_types).items()
    return {
        public: np.exp(layer.own[name].array) if ".log_" in name else layer.own[name].array for public, name in names
    }


def _names(layer: Layer, names_types: bool) -> dict[str, str]:
    plain = {name.replace(".log_", "."): name for name in layer.own if name != _LOG_SIGMA}
    return plain if names_types else {public.partition(".")[2]: name for public, name in plain.items()}


def _internal(attribute: str, given: Any, layer: Layer, names_types: bool) -> dict[str, np.ndarray]:
    names, found = _names(layer, names_types), {}
    if not isinstance(given, Mapping) or set(given) != set(names):
        raise ValueError(f"{attribute} must be a dict with the keys {list(names)}.")
    for public, name in names.items():
        _require(
            what := f"{attribute}[{public!r}]", array := np.asarray(given[public], float), layer.own[name].array.shape
        )
        if ".log_" in name and (array <= 0).any():
            raise ValueError(f"{what} must be positive.")
        found[name] = np.log(array) if ".log_" in name else array
    return found


def _require(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if np.shape(array) != shape:
        raise ValueError(f"{name} must have shape {shape}; it has {np.shape(array)}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
