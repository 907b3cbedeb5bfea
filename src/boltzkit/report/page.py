"""The report: one HTML file that needs nothing else. Every piece of text goes through `escape`."""

import base64
import functools
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib import resources
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boltzkit import __version__
from boltzkit.io.errors import counted
from boltzkit.rbm.analysis.diagnostics import Diagnosis
from boltzkit.report import checks, samples
from boltzkit.report.canvas import image_shape_of, is_alignment, short
from boltzkit.report.filters import plot_filters
from boltzkit.storage import PathLike, replacing

_HALF, _THIRD, _WIDTH = (4.9, 3.6), (3.3, 2.6), 10  # inches
_MOST_COLUMNS, _ROWS_LISTED = 30, 6
# The browser sets the text, since it has fonts for every script.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "boltzkit", "axes.spines.top": False, "axes.spines.right": False}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_FILTERS = {
    "images": "The strongest hidden units' weights, each at its own scale. Light pixels turn a unit on, dark ones off.",
    "sequences": "The strongest hidden units. Letters above a line turn that unit on, and letters below turn it off.",
    "other": "The strongest hidden units' weights. Red turns a unit on, and blue turns it off.",
}


def write_report(
    diagnosis: Diagnosis,
    path: PathLike,
    *,
    title: str = "RBM report",
    about: Iterable[str] = (),
    image_shape: Any = None,
    show_rows: bool = False,
) -> None:
    """Write a diagnosis and its plots as one self-contained page.

    Parameters
    ----------
    diagnosis : Diagnosis
    path : path
    title : str
    about : lines of text, optional
        Shown under the title.
    image_shape : tuple, optional
        As for `plot_filters`.
    show_rows : bool
        Put some rows of the data beside the samples. Leave it off for a page that others will see.
    """
    model = diagnosis.evidence.model
    size = (
        f"{counted(model.n_features_in_, 'column')} and {counted(model.n_components_, f'{model.hidden_} hidden unit')}."
    )
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        image_shape = image_shape_of(model, image_shape, diagnosis.evidence.reference.matrix)
        sections = list(_sections(diagnosis, image_shape, show_rows))
    parts = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>",
        f"<style>\n{resources.files(__package__).joinpath('page.css').read_text()}</style>\n</head>\n<body>",
        f"<h1>{escape(title)}</h1>",
        *(f'<p class="about">{escape(line)}</p>' for line in (size, *about)),
        f'<p class="verdict {"ok" if diagnosis.ok else "problem"}">{escape(diagnosis.verdict)}</p>',
        _findings(diagnosis),
        *sections,
        f'<p class="about">Made by boltzkit {__version__}.</p>\n</body>\n</html>\n',
    ]
    with replacing(path) as draft:
        draft.write_text("\n".join(parts), "utf-8", "backslashreplace")


def _findings(diagnosis: Diagnosis) -> str:
    rows = (
        f'<tr><th scope="row">{each.name.capitalize()}</th><td><span class="{each.verdict}">{each.verdict}</span></td>'
        f"<td>{escape(each.summary)} {escape(each.advice)}</td></tr>"
        for each in diagnosis.findings
    )
    return "\n".join(['<table class="findings">', *rows, "</table>"])


def _sections(diagnosis: Diagnosis, image_shape: tuple[int, ...] | None, show_rows: bool) -> Iterator[str]:
    model = diagnosis.evidence.model
    kind = "images" if image_shape else "sequences" if is_alignment(model.labels_, model.n_features_in_) else "other"

    def half(plot: Callable[[Any, Axes], Axes], caption: str, subject: Any = diagnosis) -> str:
        return _figure(lambda ax: plot(subject, ax), _HALF, caption)

    if model.history_:
        curve = "The learning curve: a cheap, noisy score of a few training rows. It should rise and level off."
        error = "The squared error of those rows, rebuilt from the hidden units. It should fall."
        plot_error = functools.partial(checks.plot_learning_curve, quantity="reconstruction_error")
        yield "<h2>Learning</h2>"
        yield _grid([half(checks.plot_learning_curve, curve, model), half(plot_error, error, model)])

    scores = "Each row's log-likelihood. Held-out rows should lie near training rows, and right of the rivals."
    nearness = "Samples to the left of the held-out rows would be copies of training rows."
    yield "<h2>Held-out rows</h2>"
    yield _grid([half(checks.plot_scores, scores), diagnosis.distances and half(checks.plot_nearness, nearness)])

    height = 6.5 if kind != "other" else min(1.5 + 0.18 * len(model.intercept_visible_), 7.5)
    yield "<h2>Filters</h2>"
    yield _figure(lambda ax: plot_filters(model, ax, image_shape=image_shape), (_WIDTH, height), _FILTERS[kind])

    yield f"<h2>Samples{' beside data' * show_rows}</h2>"
    if kind == "other" and model.n_features_in_ <= _MOST_COLUMNS and diagnosis.evidence.encoding.container.names:
        yield from _table_sections(diagnosis, show_rows)
    else:
        plot = functools.partial(samples.plot_samples, diagnosis, image_shape=image_shape, show_rows=show_rows)
        yield _figure(plot, (_WIDTH, 6), "Rows picked at random.")

    energies = "The free energy. Samples should have the centre and the width of the held-out rows."
    giveaways = "The columns by which a classifier spots samples: by their values, or by how these fit the others."
    yield "<h2>Do the samples match?</h2>"
    yield _grid(
        [
            half(samples.plot_marginals, "Marginals: a point for each visible unit. They should lie on the line."),
            diagnosis.pairs and half(samples.plot_correlations, "Pair correlations. These too belong on the line."),
            half(samples.plot_pca, "The PCA overlay. Samples should cover each cluster, and nothing else."),
            diagnosis.energies and half(checks.plot_energies, energies),
            diagnosis.detection and diagnosis.detection.shares and half(checks.plot_giveaways, giveaways),
        ]
    )

    activity = "Hidden activity. A unit at the bottom responds alike to every row, and so tells nothing."
    mixing = "Mixing. A chain has forgotten its start once every curve reaches the grey band."
    yield "<h2>Hidden units and chains</h2>"
    yield _grid([half(checks.plot_hidden_activity, activity), half(checks.plot_mixing, mixing)])


def _table_sections(diagnosis: Diagnosis, show_rows: bool) -> Iterator[str]:
    evidence = diagnosis.evidence
    columns = {name: at for at, (name, kind) in enumerate(evidence.model.visible_.items()) if kind != "ignore"}
    for heading, table in samples.tables_of(diagnosis, show_rows).items():
        head = "".join(f"<th>{escape(short(name))}</th>" for name in columns)
        cells = zip(*(table.labels(at).head(_ROWS_LISTED).tolist() for at in columns.values()), strict=True)
        body = "\n".join("<tr>" + "".join(f"<td>{escape(_cell(each))}</td>" for each in row) + "</tr>" for row in cells)
        yield f'<h3>{heading}</h3>\n<div class="scroll"><table><tr>{head}</tr>\n{body}</table></div>'

    def figure(name: Any) -> str:
        return _figure(lambda ax: samples.plot_column(diagnosis, name, ax), _THIRD, alt=f"The distribution of {name}")

    yield "<h3>Each column</h3>"
    yield _grid(map(figure, columns), "small")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return (
        np.format_float_positional(value, 4 if abs(value) < 1e4 else 15, fractional=False, trim="-")
        if isinstance(value, float)
        else short(value)
    )


def _grid(figures: Iterable[Any], style: str = "") -> str:
    """Leaves out the figures that are missing."""
    return "\n".join([f'<div class="figures {style}">', *filter(None, figures), "</div>"])


def _figure(draw: Callable[[Axes], Axes], size: tuple[float, float], caption: str = "", alt: str = "") -> str:
    """As an image, in which nothing can run."""
    figure, file = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(
        file, format="svg", dpi=150, metadata={"Date": None}, bbox_inches="tight" if size[0] == _WIDTH else None
    )
    encoded = base64.b64encode(file.getvalue()).decode()
    image = f'<img alt="{escape(alt or caption)}" src="data:image/svg+xml;base64,{encoded}">'
    return f"<figure>{image}{caption and f'<figcaption>{escape(caption)}</figcaption>'}</figure>"
