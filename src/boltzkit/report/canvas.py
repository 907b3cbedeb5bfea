"""What the RBM's plots share: axes, colours, and users' text drawn as it is."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from boltzkit.rbm.estimator import RBM
from boltzkit.report.shapes import guess_image_shape

DATA, SAMPLES, NEUTRAL = "#0072b2", "#e69f00", "#777777"
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Without these, Matplotlib reads a label such as $5-$10 as a formula."""
_LEAST_SITES = 6


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def short(text: Any, most: int = 32) -> str:
    """One printable line. The middle goes, since the end often tells labels apart."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= most else f"{line[: most // 2 - 1]}…{line[-(most // 2) :]}"


def label_ticks(axis: Axis, labels: Iterable[Any], most: int = 32, **style: Any) -> None:
    """A label at each of 0, 1, 2, ..."""
    texts = [short(label, most) for label in labels]
    axis.set_ticks(range(len(texts)), texts, **AS_TYPED, **style)


def number_ticks(axis: Axis, numbers: np.ndarray, most: int = 32) -> None:
    """As `label_ticks`, with only as many as fit."""
    places = np.arange(0, len(numbers), -(-len(numbers) // most))
    axis.set_ticks(places, [str(number) for number in numbers[places]], fontsize=7)


def image_shape_of(model: RBM, given: Any = None, rows: Any = None) -> tuple[int, ...] | None:
    """The shape that is given, or noted in the model, or else seen in some rows."""
    types = set(model.visible_.values())
    if types & {"categorical", "binned"}:
        return None
    shape = given or model.notes_.get("image_shape") or ("ignore" not in types and guess_image_shape(rows))
    return tuple(shape) if shape else None


def is_alignment(labels: Mapping[Any, list[Any]], n_columns: int) -> bool:
    """Whether every column holds single letters."""
    letters = {label for known in labels.values() for label in known}
    is_letter = (isinstance(label, str) and len(label) == 1 and label.isascii() for label in letters)
    return len(labels) == n_columns >= _LEAST_SITES and len(letters) > 3 and all(is_letter)


def show_picture(ax: Axes, picture: np.ndarray, **style: Any) -> Any:
    """Grey, or colour in [0, 1]. NaN is left blank."""
    if picture.ndim == 3:
        picture, style = np.dstack([np.nan_to_num(picture).clip(0, 1), np.isfinite(picture[..., 0])]), {}
    ax.set_axis_off()
    return ax.imshow(picture, interpolation="nearest", **style)


def overlay(ax: Axes, edges: np.ndarray, groups: dict[str, tuple[Any, str]]) -> None:
    """Histograms of named groups, each with its values and colour. The end bins hold all that lies beyond."""
    for name, (values, colour) in groups.items():
        shares = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0] / max(len(values), 1)
        ax.stairs(shares, edges, fill=True, color=colour, alpha=0.55, label=name)
    ax.set_ylabel("Share of rows")
    ax.margins(y=0.25)  # room for the legend


def bin_edges(values: np.ndarray, count: int = 25) -> np.ndarray:
    """Bins of whole numbers each hold equally many."""
    if (values == np.rint(values)).all() and np.ptp(values) < 20 * count:
        step = np.ceil((np.ptp(values) + 1) / count)
        return np.arange(values.min() - 0.5, values.max() + step, step)
    return np.histogram_bin_edges(values, count)
