"""Plots, and the report of a model.

Each plot draws on the Matplotlib axes that it is given, or on new ones, and returns them.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boltzkit.report.checks import (
        plot_energies,
        plot_giveaways,
        plot_hidden_activity,
        plot_learning_curve,
        plot_mixing,
        plot_nearness,
        plot_scores,
    )
    from boltzkit.report.filters import plot_filters
    from boltzkit.report.page import write_report
    from boltzkit.report.samples import plot_column, plot_correlations, plot_marginals, plot_pca, plot_samples

__all__ = [
    "plot_column",
    "plot_correlations",
    "plot_energies",
    "plot_filters",
    "plot_giveaways",
    "plot_hidden_activity",
    "plot_learning_curve",
    "plot_marginals",
    "plot_mixing",
    "plot_nearness",
    "plot_pca",
    "plot_samples",
    "plot_scores",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """Imported on first use, since the plots of NMF and phase retrieval need nothing of the RBM."""
    for home in ("filters", "samples", "checks", "page") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
