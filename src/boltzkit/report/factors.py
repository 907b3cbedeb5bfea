"""Plots of a factorisation. Each draws on the Matplotlib axes that it is given, and returns them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

_MOST_POINTS = 2000  # along a trace; more than a picture has pixels
_MOST_NAMES = 30
_DECIBELS = 60


def figure_size(n_components: int) -> tuple[float, float]:
    return 11, min(2.5 + 0.25 * n_components, 14)


def plot_traces(
    traces: np.ndarray,
    ax: Axes,
    *,
    positions: np.ndarray | None = None,
    sources: Sequence[str] | None = None,
    decibels: bool = False,
) -> Axes:
    """Stack one trace for each component, the first on top, each scaled to its own peak.

    Parameters
    ----------
    traces : array of shape (n_components, length)
        H, or the transpose of W.
    positions : array of shape (length,), optional
    sources : sequence of str, optional
        The name of each component's source, which also gives its colour.
    decibels : bool
        Show the top 60 dB of powers.
    """
    count, length = traces.shape
    starts = np.arange(0, length, -(-length // _MOST_POINTS))
    heights = np.maximum.reduceat(traces, starts, axis=1).astype(np.float64)
    heights /= np.maximum(heights.max(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    if decibels:
        heights = 1 + 10 * np.log10(np.maximum(heights, 10 ** (-_DECIBELS / 10))) / _DECIBELS
    if positions is None:  # a cell a row or column, so that even one alone has a width
        places, heights = np.append(starts, length) - 0.5, np.column_stack([heights, heights[:, -1]])
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    else:
        places = positions[starts]
    names = list(sources) if sources else [str(number) for number in range(1, count + 1)]
    kinds = list(dict.fromkeys(names))
    step: Literal["post"] | None = "post" if positions is None else None
    for row, name in enumerate(names):
        colour = f"C{kinds.index(name) % 10}"
        ax.fill_between(places, row + 0.45, row + 0.45 - 0.9 * heights[row], color=colour, linewidth=0.3, step=step)
    shown = kinds[:: -(-len(kinds) // _MOST_NAMES)]
    middles = [names.index(name) + (names.count(name) - 1) / 2 for name in shown]
    ax.set_yticks(middles, shown, parse_math=False)
    ax.set(ylim=(count - 0.5, -0.5), ylabel="Source" if sources else "Component")
    ax.margins(x=0)
    return ax


def plot_loss(curve: np.ndarray, ax: Axes) -> Axes:
    """Draw `NMF.loss_curve_`."""
    ax.plot(np.arange(1, len(curve) + 1), curve)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set(xlabel="Iteration", ylabel="Objective", yscale="log" if curve[0] > 10 * curve[-1] > 0 else "linear")
    return ax
