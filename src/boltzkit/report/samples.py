"""Samples beside the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from boltzkit.io.tiles import tile
from boltzkit.rbm.analysis.diagnostics import Diagnosis
from boltzkit.rbm.data.table import Table
from boltzkit.report.canvas import (
    AS_TYPED,
    DATA,
    NEUTRAL,
    SAMPLES,
    axes_or_new,
    bin_edges,
    image_shape_of,
    is_alignment,
    label_ticks,
    number_ticks,
    overlay,
    short,
    show_picture,
)
from boltzkit.report.letters import Letter, draw_letters, palette

_IMAGES, _IMAGES_ACROSS, _SEQUENCES, _ROWS = 48, 8, 10, 60
_MOST_SITES, _MOST_UNITS, _MOST_BARS, _MOST_POINTS = 60, 400, 12, 1000


def plot_samples(
    diagnosis: Diagnosis, ax: Axes | None = None, *, image_shape: Any = None, show_rows: bool = True
) -> Axes:
    """Draw some samples: as images, as sequences, or else as a heat map.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional
    image_shape : tuple, optional
        As for `plot_filters`.
    show_rows : bool
        Put some rows of the data beside them.

    Returns
    -------
    Axes
    """
    ax, evidence = axes_or_new(ax), diagnosis.evidence
    model, tables = evidence.model, tables_of(diagnosis, show_rows)
    if shape := image_shape_of(model, image_shape, evidence.reference.matrix):
        _draw_images(ax, tables, [at for at, kind in enumerate(model.visible_.values()) if kind != "ignore"], shape)
    elif is_alignment(model.labels_, model.n_features_in_):
        _draw_sequences(ax, tables)
    else:
        _draw_rows(ax, diagnosis, list(tables))
    return ax


def tables_of(diagnosis: Diagnosis, show_rows: bool) -> dict[str, Table]:
    data = {"Data": diagnosis.evidence.reference} if show_rows else {}
    return data | {"Samples": Table(diagnosis.evidence.samples)}


def _first(table: Table, count: int) -> Table:
    return table.select(np.arange(min(count, table.n_rows)))


def _draw_images(ax: Axes, tables: dict[str, Table], columns: list[int], shape: tuple[int, ...]) -> None:
    count = min(_IMAGES, *(table.n_rows for table in tables.values()))
    matrices = (np.stack([*map(_first(table, count).column, columns)], 1) for table in tables.values())
    first, *others = (tile(matrix, shape, columns=_IMAGES_ACROSS) for matrix in matrices)
    low, high, space = np.nanmin(first), np.nanmax(first), np.full_like(first[:, : shape[1] // 2], np.nan)
    picture = np.hstack([first, *(part for other in others for part in (space, other))])
    show_picture(ax, (picture - low) / (high - low or 1), cmap="gray", vmin=0, vmax=1)
    for at, title in enumerate(tables):
        ax.text((at + 0.5) / len(tables), 1.01, title, transform=ax.transAxes, ha="center", va="bottom")


def _draw_sequences(ax: Axes, tables: dict[str, Table]) -> None:
    letters, n_sites = [], min(_MOST_SITES, tables["Samples"].n_columns)
    tops = -(_SEQUENCES + 1) * np.arange(len(tables))
    for top, table in zip(tops, tables.values(), strict=True):
        first = _first(table, _SEQUENCES)
        cells = ((site, row, cell) for site in range(n_sites) for row, cell in enumerate(first.column(site)))
        letters += [Letter(cell, site, top - row - 0.85, 0.7) for site, row, cell in cells if isinstance(cell, str)]
    draw_letters(ax, letters, palette(letter.text for letter in letters))
    ax.set(xlim=(-0.6, n_sites - 0.4), ylim=(tops[-1] - _SEQUENCES - 0.2, 0.2), xlabel="Site", aspect=1.2)
    ax.set_yticks(tops - _SEQUENCES / 2, list(tables))
    number_ticks(ax.xaxis, np.arange(n_sites) + 1)


def _draw_rows(ax: Axes, diagnosis: Diagnosis, titles: list[str]) -> None:
    """Each block is sorted along the first principal component, so that like rows face each other."""
    evidence = diagnosis.evidence
    order, count = evidence.encoding.public_order, min(_ROWS, len(evidence.data_units), len(evidence.sample_units))
    shown = np.sort(np.argsort(-np.nan_to_num(evidence.data_units - evidence.centre).std(0)[order])[:_MOST_UNITS])
    blocks = ((evidence.data_units if title == "Data" else evidence.sample_units)[:count] for title in titles)
    first, *others = (units[np.argsort(evidence.project(units)[:, 0])][:, order[shown]] for units in blocks)
    cells = np.vstack([first, *(part for other in others for part in (np.full((3, len(shown)), np.nan), other))]).T
    low, high = np.fmin.reduce(cells, 1, keepdims=True), np.fmax.reduce(cells, 1, keepdims=True)
    ax.imshow((cells - low) / np.where(high > low, high - low, 1), cmap="Blues", aspect="auto", interpolation="nearest")
    ax.set_xticks(count / 2 + (count + 3) * np.arange(len(titles)), titles)
    if others:
        ax.axvline(count + 1, color=NEUTRAL)
    if len(shown) <= 40:
        label_ticks(ax.yaxis, (evidence.model.unit_names_[at] for at in shown), fontsize=8)
    else:
        ax.set(yticks=[], ylabel=f"{len(shown):,} of {len(order):,} visible units")


def plot_column(diagnosis: Diagnosis, column: Any, ax: Axes | None = None) -> Axes:
    """Draw one column's distribution in the data and in the samples.

    Parameters
    ----------
    diagnosis : Diagnosis
    column : name or number
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, evidence = axes_or_new(ax), diagnosis.evidence
    types = evidence.model.visible_
    if types.get(column, "ignore") == "ignore":
        raise ValueError(f"{column!r} is not among the columns that the model describes.")
    at = list(types).index(column)
    tables = evidence.reference, Table(evidence.samples)
    if types[column] == "categorical":
        _draw_bars(ax, *(table.labels(at).dropna().astype(object) for table in tables))
    else:
        data, samples = (pd.Series(table.column(at)).dropna() for table in tables)
        is_few = pd.concat([data, samples]).nunique() <= _MOST_BARS
        _draw_bars(ax, data, samples) if is_few else _draw_histograms(ax, data, samples)
    ax.set_title(short(column, 36), fontsize="medium", **AS_TYPED)
    ax.legend(fontsize="small", handlelength=0.8, frameon=False)
    return ax


def _draw_bars(ax: Axes, data: pd.Series, samples: pd.Series) -> None:
    shares = pd.concat([each.value_counts(normalize=True) for each in (data, samples)], axis=1).fillna(0)
    shares = shares.iloc[np.argsort(-shares.sum(axis=1).to_numpy(), kind="stable")[:_MOST_BARS]]
    is_numeric = shares.index.dtype.kind in "uif"
    shares = shares.sort_index() if is_numeric else shares
    for side, (name, colour) in enumerate((("Data", DATA), ("Samples", SAMPLES))):
        ax.barh(np.arange(len(shares)) + 0.4 * side - 0.2, shares.iloc[:, side], 0.4, color=colour, label=name)
    label_ticks(ax.yaxis, (f"{label:g}" if is_numeric else label for label in shares.index), 18, fontsize=8)
    ax.set(xlabel="Share of rows", xlim=(0, 1.7 * shares.to_numpy().max(initial=0.01)), ylim=(len(shares) - 0.4, -0.6))


def _draw_histograms(ax: Axes, data: pd.Series, samples: pd.Series) -> None:
    overlay(ax, bin_edges(np.r_[data, samples]), {"Data": (data, DATA), "Samples": (samples, SAMPLES)})
    ax.locator_params("x", nbins=5)


def plot_marginals(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw each visible unit's mean in the samples against that in the data. Gaussian units are standardised.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, means, size = axes_or_new(ax), diagnosis.means, diagnosis.evidence.encoding.layer.size
    _scatter(ax, means.data[:size], means.samples[:size], "Mean")
    if len(means.data) > size:
        ax.collections[0].set_label("Means")
        ax.scatter(means.data[size:], means.samples[size:], 14, SAMPLES, label="Standard deviations", rasterized=True)
        ax.set(xlabel="In the data", ylabel="In the samples")
        ax.legend()
    return ax


def _scatter(ax: Axes, data: np.ndarray, samples: np.ndarray, quantity: str) -> None:
    size, alpha = (14, 0.8) if len(data) < 500 else (5, 0.4)
    ax.scatter(data, samples, size, DATA, alpha=alpha, linewidths=0, rasterized=True)
    ax.axline((0, 0), slope=1, color=NEUTRAL, linewidth=0.8)
    ax.set(xlabel=f"{quantity} in the data", ylabel=f"{quantity} in the samples")
    ax.set_aspect("equal", "datalim")


def plot_correlations(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw each pair's correlation in the samples against that in the data.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if diagnosis.pairs is None:
        raise ValueError("There are no pairs to draw: the data needs two columns that vary.")
    _scatter(ax := axes_or_new(ax), diagnosis.pairs.data, diagnosis.pairs.samples, "Correlation")
    return ax


def plot_pca(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw data and samples, equally many, on the data's first two principal components.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, evidence = axes_or_new(ax), diagnosis.evidence
    count = min(_MOST_POINTS, len(evidence.data_units), len(evidence.sample_units))
    for name, units, colour in (("Data", evidence.data_units, DATA), ("Samples", evidence.sample_units, SAMPLES)):
        x, y, *_ = *evidence.project(units[:count]).T, np.zeros(count)
        ax.scatter(x, y, 9, colour, alpha=0.5, linewidths=0, label=name, rasterized=True)
    ax.set(xlabel="First principal component", ylabel="Second principal component")
    ax.legend(markerscale=2)
    return ax
