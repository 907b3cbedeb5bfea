"""Refuses values that a column's units cannot take."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from boltzkit.compute.arrays import dense
from boltzkit.rbm.units import UNIT_TYPES, Units

_CELLS_A_PIECE = 100_000
ROUNDING = 1e-6  # rescaling can leave values this far outside [0, 1]


def within_unit_range(values: Any) -> bool:
    """One pass for floats: as unsigned integers, negative numbers and NaN come after 1."""
    cells = values if isinstance(values, np.ndarray) else values.data
    if not cells.size or cells.dtype == bool:
        return True
    if not cells.dtype.isnative or cells.itemsize > 8:
        return False
    bits = f"u{cells.itemsize}"
    return bool(cells.view(bits).max() <= np.array(1, cells.dtype).view(bits))


def check_values(values: Any, types: np.ndarray, name: Callable[[int], Any]) -> bool:
    """Return whether there are gaps. `name` gives a numbered column's name."""
    binary, modelled = types == "bernoulli", types != "ignore"
    for kind in UNIT_TYPES["visible"].values():
        if kind.values and kind.name not in ("bernoulli", "categorical") and (chosen := types == kind.name).any():
            _check_levels(values, np.flatnonzero(chosen), kind, name)
    is_finite = isinstance(values, np.ndarray) and np.isfinite([values.min(), values.max()]).all()
    if is_finite and within_unit_range(values[:, binary]):  # the usual case needs no look at each column
        return False
    low, high, gaps = _extremes(values)
    if (wrong := binary & ((low < -ROUNDING) | (high > 1 + ROUNDING))).any():
        least, most = np.nanmin(low[binary]), np.nanmax(high[binary])
        raise ValueError(
            f"{'Negative values in data. ' * bool(least < 0)}Bernoulli units need values in [0, 1], but the "
            f"data runs from {least:g} to {most:g} (first in column {name(int(wrong.argmax()))!r}). "
            + (_remedy(least, most) if binary.all() else "If it may hold more, give its type and train again.")
        )
    if (wrong := (np.isinf(low) | np.isinf(high)) & modelled).any():
        raise infinity_error(name(int(wrong.argmax())))
    return bool((gaps & modelled).any())


def infinity_error(column: Any) -> ValueError:
    return ValueError(f"Column {column!r} contains infinity. Replace it, or mark the cell as missing (NaN).")


def _extremes(values: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least and greatest known value, and whether it has gaps."""
    if sparse.issparse(values):
        low, high = (np.ravel(extreme(axis=0).toarray()) for extreme in (values.nanmin, values.nanmax))
        gaps = np.bincount(values.indices[np.isnan(values.data)], minlength=values.shape[1]) > 0
    else:
        low, high, gaps = np.fmin.reduce(values), np.fmax.reduce(values), np.isnan(values.max(0))
    return low.astype(float), high.astype(float), gaps


def _check_levels(values: Any, columns: np.ndarray, kind: type[Units], name: Callable[[int], Any]) -> None:
    length = 1 + _CELLS_A_PIECE // len(columns)
    for start in range(0, values.shape[0], length):
        piece = values[start : start + length]
        cells = dense(piece if len(columns) == values.shape[1] else piece[:, columns])
        odd = cells != kind.values[0]
        for value in kind.values[1:]:
            odd &= cells != value
        if odd.any() and (odd := odd & ~np.isnan(cells)).any():
            (row, at), (*others, last) = np.argwhere(odd)[0], (f"{value:g}" for value in kind.values)
            raise ValueError(
                f"{kind.name.capitalize()} units need {', '.join(others)} or {last}, but column "
                f"{name(int(columns[at]))!r} has {float(cells[row, at]):g}."
                + " For 0/1 data use Bernoulli units."
                * (kind.name == "spin")
            )


def _remedy(least: float, most: float) -> str:
    if np.isinf([least, most]).any():
        return "Replace infinity, or mark those cells as missing (NaN)."
    if (least, most) == (-1, 1):
        return 'For ±1 data use RBM(visible="spin"), or pass (X + 1) / 2.'
    if least >= 0:
        return f"Divide by {most:g} to read them as probabilities, threshold them, or use GaussianRBM."
    return "Rescale or threshold them, or use GaussianRBM."
