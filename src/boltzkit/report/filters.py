"""The hidden units' weights, drawn as suits the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boltzkit.io.tiles import tile
from boltzkit.rbm.estimator import RBM
from boltzkit.report.canvas import axes_or_new, image_shape_of, is_alignment, label_ticks, number_ticks, show_picture
from boltzkit.report.letters import Letter, draw_letters, palette

_TILES, _TILES_ACROSS, _LOGOS, _STRIPES = 96, 16, 8, 32
_MOST_SITES, _MOST_UNITS = 60, 40
_LEAST_LETTER = 0.02  # of the tallest stack
_REACH = 0.44  # of that stack, as a share of the distance between logos


def plot_filters(model: RBM, ax: Axes | None = None, *, image_shape: Any = None, n_units: int | None = None) -> Axes:
    """Draw the strongest hidden units' weights: tiles for images, logos for sequences, or else a heat map.

    Parameters
    ----------
    model : RBM
    ax : Axes, optional
    image_shape : tuple, optional
        Taken from `model.notes_` by default, or else guessed from the weights.
    n_units : int, optional
        How many to draw.

    Returns
    -------
    Axes
    """
    ax, weights = axes_or_new(ax), _centred_weights(model)
    order = np.argsort(-np.linalg.norm(weights, axis=1), kind="stable")
    if shape := image_shape_of(model, image_shape, weights):
        _draw_tiles(ax, weights[order[: n_units or _TILES]], shape)
    elif is_alignment(model.labels_, model.n_features_in_):
        _draw_logos(ax, weights, order[: n_units or _LOGOS], list(model.labels_.values()))
    else:
        _draw_heat_map(ax, weights, order[: n_units or _STRIPES], model.unit_names_)
    return ax


def _centred_weights(model: RBM) -> np.ndarray:
    """A constant added to all labels of a column changes nothing, so each column's median is taken off."""
    weights, columns = np.array(model.components_), np.sort(model._current().encoding.column_of_unit)
    _, starts, counts = np.unique(columns, return_index=True, return_counts=True)
    for column, start, count in zip(columns[starts], starts, counts, strict=True):
        if model._current().encoding.types[column] in ("categorical", "binned"):
            weights[:, start : start + count] -= np.median(weights[:, start : start + count], 1, keepdims=True)
    return weights


def _draw_tiles(ax: Axes, weights: np.ndarray, shape: tuple[int, ...]) -> None:
    """Each at its own scale, with zero in the middle."""
    shades = 0.5 + weights / np.maximum(2 * np.abs(weights).max(1, keepdims=True), 1e-30)
    across = _TILES_ACROSS if len(weights) > 2 * _TILES_ACROSS else min(len(weights), _TILES_ACROSS // 2)
    show_picture(ax, tile(shades, shape, columns=across), cmap="gray", vmin=0, vmax=1)


def _strongest(strengths: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.argsort(-strengths, kind="stable")[:most])


def _draw_heat_map(ax: Axes, weights: np.ndarray, hidden: np.ndarray, names: list[str]) -> None:
    shown = _strongest(np.linalg.norm(weights[hidden], axis=0), _MOST_UNITS)
    cells = weights[hidden][:, shown].T
    reach = np.quantile(np.abs(cells), 0.995) or 1
    image = ax.imshow(cells, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    label_ticks(ax.yaxis, (names[at] for at in shown), fontsize=8)
    number_ticks(ax.xaxis, hidden)
    ax.set_xlabel("Hidden unit, strongest first")
    if len(shown) < len(names):
        ax.set_ylabel(f"The {len(shown)} strongest of {len(names):,} visible units")
    ax.figure.colorbar(image, ax=ax, label="Weight", fraction=0.04, pad=0.02)


def _draw_logos(ax: Axes, weights: np.ndarray, hidden: np.ndarray, alphabets: list[list[str]]) -> None:
    """One below another, each at its own scale. Letters above the line excite the unit, and those below inhibit it."""
    by_site = np.split(weights[hidden], np.cumsum([len(alphabet) for alphabet in alphabets])[:-1], axis=1)
    sites = _strongest(np.array([np.abs(part).max() for part in by_site]), _MOST_SITES)
    letters = []
    for row in range(len(hidden)):
        tallest = max(np.clip(sign * by_site[site][row], 0, None).sum() for site in sites for sign in (1, -1))
        for place, site in enumerate(sites):
            letters += _stacks(alphabets[site], by_site[site][row] / max(tallest, 1e-30), place, -row)
        ax.axhline(-row, color="#cccccc", linewidth=0.6, zorder=0)
    draw_letters(ax, letters, palette(letter for alphabet in alphabets for letter in alphabet))
    ax.set(xlim=(-0.6, len(sites) - 0.4), ylim=(0.5 - len(hidden), 0.5), ylabel="Hidden unit")
    ax.set_xlabel("Site" if len(sites) == len(alphabets) else f"Site (the {len(sites)} with the strongest weights)")
    ax.set_yticks(-np.arange(len(hidden)), map(str, hidden))
    number_ticks(ax.xaxis, sites + 1, _MOST_SITES)
    ax.tick_params("x", rotation=90 * (len(sites) > 40))


def _stacks(alphabet: list[str], shares: np.ndarray, centre: float, line: float) -> list[Letter]:
    letters, above, below = [], line, line
    for at in np.argsort(np.abs(shares)):
        if (height := _REACH * abs(shares[at])) > _REACH * _LEAST_LETTER:
            letters.append(Letter(alphabet[at], centre, above if shares[at] > 0 else below - height, height))
            above, below = (above + height, below) if shares[at] > 0 else (above, below - height)
    return letters
