"""Plots of a phase retrieval. Each draws on the Matplotlib axes that it is given, and returns them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from boltzkit.phase.result import PhaseRetrieval
from boltzkit.phase.verdict import ADVICE

_COLOURS = {verdict: f"C{number}" for number, verdict in enumerate(ADVICE)}
_MOST_LINES = 40  # for each verdict


def plot_free_energy(result: PhaseRetrieval, ax: Axes) -> Axes:
    """Draw how the free energy fell in the final run, for a sample of the right-hand sides with each verdict."""
    energy = result.free_energy.reshape(len(result.free_energy), -1)
    for verdict, count in result.counts().items():
        columns = np.flatnonzero(result.verdict == verdict)[:: -(-count // _MOST_LINES)]
        lines = ax.plot(energy[:, columns] - energy[0, columns], color=_COLOURS[verdict], linewidth=0.8, alpha=0.7)
        lines[0].set_label(f"{verdict} ({count:,})")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Iteration of the final run", ylabel="Change in free energy (nats)")
    ax.legend(loc="upper right")
    return ax


def plot_errors(result: PhaseRetrieval, ax: Axes) -> Axes:
    """Draw a histogram of the estimated relative errors, stacked by verdict. Columns of zeros have none."""
    error, verdicts = np.atleast_1d(result.error), np.atleast_1d(result.verdict)
    names = list(result.counts())
    edges = np.geomspace(error.min(where=error > 0, initial=0.02) / 2, 1, 50)
    ax.hist(
        [error[verdicts == name] for name in names],
        edges.tolist(),
        stacked=True,
        label=names,
        color=[_COLOURS[name] for name in names],
    )
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xscale="log", xlabel="Estimated relative error", ylabel="Right-hand sides")
    ax.legend()
    return ax
