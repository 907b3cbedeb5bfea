"""A model from parameters that the user gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from boltzkit.rbm import public
from boltzkit.rbm.data.container import Container
from boltzkit.rbm.data.encoding import Encoding, column_types
from boltzkit.rbm.fitted import Fitted
from boltzkit.rbm.units import UNIT_TYPES, Layer


def fitted_from_arrays(
    arrays: tuple[Any, Any, Any], settings: dict[str, Any], sigma: Any, labels: Any, hidden_own: Any, visible_own: Any
) -> Fitted:
    weights, visible_bias, hidden_bias = (np.array(array, np.float64) for array in arrays)
    if (
        weights.ndim != 2
        or not weights.size
        or (visible_bias.shape, hidden_bias.shape) != (weights.shape[1:], weights.shape[:1])
    ):
        raise ValueError(
            "components must have shape (hidden, visible), to match the intercepts. Got "
            f"{weights.shape}, with visible {visible_bias.shape} and hidden {hidden_bias.shape}."
        )
    encoding = _encoding(settings["visible"], labels, n_units := len(visible_bias))
    if encoding.layer.size != n_units:
        raise ValueError(f"These columns and labels have {encoding.layer.size} units, but components has {n_units}.")
    columns = np.sort(encoding.column_of_unit)
    is_gaussian = encoding.types[columns] == "gaussian"
    if np.shape(sigma) not in ((), (n_units,)):
        raise ValueError(f"sigma must be a number, or have shape ({n_units},); it has {np.shape(sigma)}.")
    sigma = np.array(sigma, float) if np.ndim(sigma) else np.where(is_gaussian, float(sigma), 1)
    # Standardised by its own parameters, a column is as well conditioned as a trained one.
    encoding.centre[columns[is_gaussian]], encoding.spread[columns[is_gaussian]] = (
        visible_bias[is_gaussian],
        sigma[is_gaussian],
    )
    hidden = Layer(UNIT_TYPES["hidden"][settings["hidden"]](len(weights)))
    own = (
        _completed(public.own_parameters(hidden, False), hidden_own),
        _completed(public.own_parameters(encoding.layer, True), visible_own),
    )
    fitted = Fitted(public.Parameters(weights, visible_bias, hidden_bias, sigma, *own), encoding, settings["hidden"])
    fitted.model.require_normalisable()
    return fitted


def _completed(defaults: dict[str, np.ndarray], given: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    """A number stands for all the units."""
    arrays = {name: np.array(value, float) for name, value in (given or {}).items()}
    return defaults | {
        name: array + np.zeros_like(defaults.get(name, 0)) if not array.ndim else array
        for name, array in arrays.items()
    }


def _encoding(visible: Any, labels: Any, n_units: int) -> Encoding:
    """`visible` lists the columns if it is a mapping, and otherwise `labels` does, or the number of units."""
    if not isinstance(visible, Mapping):
        kind = visible if visible != "auto" else "bernoulli" if labels is None else "categorical"
        each = len(labels) if kind == "categorical" and labels is not None else 1
        visible = dict.fromkeys(labels if isinstance(labels, Mapping) else range(n_units // max(1, each)), kind)
    known = [kind for kind in column_types() if kind != "binned"]
    if odd := [kind for kind in visible.values() if kind not in known]:
        raise ValueError(f"from_parameters takes the types {', '.join(known)}, and not {odd[0]!r}.")
    names, by_column = list(visible), {}
    for column, name in enumerate(names):
        if visible[name] == "categorical":
            own = labels.get(name) if isinstance(labels, Mapping) else labels
            if own is None or not 0 < len(set(own)) == len(own):
                raise ValueError(f"labels must list the distinct labels of the categorical column {name!r}.")
            by_column[column] = [label.item() if isinstance(label, np.generic) else label for label in own]
    encoding = Encoding.blank(_container(visible, by_column), np.array(list(visible.values())))
    encoding.labels = by_column
    return encoding


def _container(visible: Mapping[Any, str], labels: dict[int, list[Any]]) -> Container:
    """Named columns make a frame. Its types, and an array's, are the narrowest that hold every column."""

    def dtype_of(column: int, kind: str) -> str:
        if column in labels:
            return "int64" if all(type(label) is int for label in labels[column]) else "object"
        return {"bernoulli": "uint8", "spin": "int8"}.get(kind, "float64")

    dtypes = [dtype_of(*pair) for pair in enumerate(visible.values())]
    if list(visible) == list(range(len(visible))):
        return Container("numpy", [np.result_type(*set(dtypes)).name])
    return Container("pandas", dtypes, list(visible))
