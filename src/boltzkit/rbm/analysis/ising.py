"""A binary RBM as an Ising model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.rbm.estimator import RBM

# A unit's value is offset + slope · s, for a spin s of -1 or +1.
_OFFSET_AND_SLOPE = {"bernoulli": (0.5, 0.5), "spin": (0.0, 1.0)}


@dataclass(frozen=True, eq=False)
class Ising:
    """E(s, t) = offset + visible_fields·s + hidden_fields·t + s·couplings·t, and p ∝ exp(-E).

    s are the visible spins and t the hidden ones. +1 is a unit that is on, or the second of two labels.

    Attributes
    ----------
    visible_fields : array of shape (n_visible,)
    hidden_fields : array of shape (n_hidden,)
    couplings : array of shape (n_visible, n_hidden)
    offset : float
    columns : list
        The column behind each visible spin.
    """

    visible_fields: np.ndarray
    hidden_fields: np.ndarray
    couplings: np.ndarray
    offset: float
    columns: list[Any]

    def energy(self, visible: Any, hidden: Any) -> np.ndarray:
        """The energy of each pair of rows of spins.

        Parameters
        ----------
        visible : array of shape (n_rows, n_visible)
        hidden : array of shape (n_rows, n_hidden)

        Returns
        -------
        array of shape (n_rows,)
        """
        visible, hidden = np.asarray(visible, float), np.asarray(hidden, float)
        interaction = np.sum((visible @ self.couplings + self.hidden_fields) * hidden, axis=-1)
        return np.asarray(self.offset + visible @ self.visible_fields + interaction)

    def to_serializable(self) -> dict[str, Any]:
        """JSON data for `dimod.BinaryQuadraticModel.from_serializable`, with variables v0, v1, ... and h0, h1, ...

        Returns
        -------
        dict
        """
        (n_visible, n_hidden), (heads, tails) = self.couplings.shape, np.nonzero(self.couplings)
        return {
            "type": "BinaryQuadraticModel",
            "version": {"bqm_schema": "3.0.0"},
            "use_bytes": False,
            "index_type": "int32",
            "bias_type": "float64",
            "num_variables": n_visible + n_hidden,
            "num_interactions": len(heads),
            "variable_labels": [f"v{at}" for at in range(n_visible)] + [f"h{at}" for at in range(n_hidden)],
            "variable_type": "SPIN",
            "offset": self.offset,
            "info": {"columns": list(map(str, self.columns))},
            "linear_biases": np.r_[self.visible_fields, self.hidden_fields].tolist(),
            "quadratic_biases": self.couplings[heads, tails].tolist(),
            "quadratic_head": heads.tolist(),
            "quadratic_tail": (n_visible + tails).tolist(),
        }


def to_ising(model: RBM) -> Ising:
    """The fields and couplings whose energy equals the model's on every state.

    Hidden units must be Bernoulli or spins, and so must the columns, unless they have two labels.

    Parameters
    ----------
    model : RBM

    Returns
    -------
    Ising
    """
    if not isinstance(model, RBM):
        raise ValueError(f"Only an RBM has an Ising form, and this is {type(model).__name__}.")
    columns, offsets, slopes = _visible_spins(model)
    if model.hidden_ not in _OFFSET_AND_SLOPE:
        raise ValueError(f"An Ising model has only two-valued units, and the hidden ones are {model.hidden_}.")
    weights, visible_bias, hidden_bias = (np.asarray(array, np.float64) for array in model._current().parameters[:3])
    offset, slope = _OFFSET_AND_SLOPE[model.hidden_]
    visible_field, hidden_field = visible_bias + offset * weights.sum(0), hidden_bias + weights @ offsets
    constant = -float(visible_field @ offsets + offset * hidden_bias.sum())
    return Ising(-(slopes @ visible_field), -slope * hidden_field, -slope * (slopes @ weights.T), constant, columns)


def _visible_spins(model: RBM) -> tuple[list[Any], np.ndarray, sparse.csr_array]:
    """The columns, and the offsets and slopes with which units = offsets + spins @ slopes."""
    columns, labels = list[Any](), model.labels_
    units: list[tuple[int, float, float]] = []
    for name, kind in model.visible_.items():
        if kind == "ignore":
            continue
        if kind in _OFFSET_AND_SLOPE:
            units.append((len(columns), *_OFFSET_AND_SLOPE[kind]))
        elif len(labels.get(name, ())) == 2:
            units += [(len(columns), 0.5, -0.5), (len(columns), 0.5, 0.5)]
        else:
            what = f"has {len(labels[name])} labels" if name in labels else f"is {kind}"
            raise ValueError(f"An Ising model has only two-valued units, and column {name!r} {what}.")
        columns.append(name)
    spins, offsets, slopes = map(np.array, zip(*units, strict=True))
    return columns, offsets, sparse.csr_array((slopes, (spins, np.arange(len(units)))))
