"""Plots of training, and of a diagnosis's checks on scores, samples, hidden units and chains."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from boltzkit.rbm.analysis.diagnostics import Diagnosis
from boltzkit.rbm.estimator import RBM
from boltzkit.report.canvas import DATA, NEUTRAL, SAMPLES, axes_or_new, bin_edges, label_ticks, overlay

_TRAINING, _RIVAL = "#009e73", "#cc79a7"
_MOST_BARS = 12
_QUANTITIES = {
    "score": "Pseudo-likelihood (nats a row)",
    "reconstruction_error": "Reconstruction error",
    "hidden_activity": "Mean hidden activity",
    "learning_rate": "Learning rate",
}


def plot_learning_curve(model: RBM, ax: Axes | None = None, *, quantity: str = "score") -> Axes:
    """Draw a column of `model.history_` by epoch.

    Parameters
    ----------
    model : RBM
    ax : Axes, optional
    quantity : str
        "score" is a cheap, noisy estimate on a few training rows.

    Returns
    -------
    Axes
    """
    if quantity not in _QUANTITIES:
        raise ValueError(f"quantity must be one of {', '.join(_QUANTITIES)}; got {quantity!r}.")
    if not model.history_:
        raise ValueError("This model has no history: it was not trained here, or not for a whole epoch.")
    ax, epochs = axes_or_new(ax), model.history_["epoch"]
    ax.plot(epochs, model.history_[quantity], color=DATA, marker="o" if len(epochs) < 30 else None, markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.set(xlabel="Epoch", ylabel=_QUANTITIES[quantity])
    return ax


def plot_scores(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw the log-likelihoods of held-out rows under the model and its rivals, and those of training rows.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, scores = axes_or_new(ax), diagnosis.scores
    groups = {"Held out, independent columns": (scores.baseline, NEUTRAL), "Held out": (scores.test, DATA)}
    groups |= {"Held out, mixture": (diagnosis.rival.scores, _RIVAL)} if diagnosis.rival else {}
    groups |= {} if scores.train is None else {"Training": (scores.train, _TRAINING)}
    ends = np.array([np.quantile(values, [0.01, 1]) for values, _ in groups.values()])
    overlay(ax, _edges_in_nats(ends), groups)
    ax.set_xlabel("Log-likelihood of a row (nats)")
    ax.legend(fontsize="small")
    return ax


def _edges_in_nats(ends: np.ndarray) -> np.ndarray:
    """Ends that differ only by rounding would leave no room for bins."""
    return np.histogram_bin_edges(ends.astype(float).round(6), 35)


def plot_energies(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw the model's free energy of samples and of held-out rows.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if (found := diagnosis.energies) is None:
        raise ValueError("There are no energies to draw: give diagnose more test rows, or a larger n_samples.")
    ax, ends = axes_or_new(ax), np.quantile(np.r_[found.samples, found.test], [0.005, 0.995])
    overlay(ax, _edges_in_nats(ends), {"Held out": (found.test, DATA), "Samples": (found.samples, SAMPLES)})
    ax.set_xlabel("Free energy, less the samples' mean (nats)")
    ax.legend()
    return ax


def plot_giveaways(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw the columns that most help a classifier to tell samples from held-out rows.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not (diagnosis.detection and diagnosis.detection.shares):
        raise ValueError("There is nothing to draw: the classifier found no columns that give the samples away.")
    ax, shares = axes_or_new(ax), dict(itertools.islice(diagnosis.detection.shares.items(), _MOST_BARS))
    ax.barh(range(len(shares)), list(shares.values()), color=SAMPLES)
    label_ticks(ax.yaxis, shares)
    ax.invert_yaxis()
    ax.set_xlabel("Share in what the classifier learned")
    return ax


def plot_nearness(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw how far samples and held-out rows lie from their nearest training rows.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if (found := diagnosis.distances) is None:
        raise ValueError("There are no distances to draw: give diagnose the training rows.")
    ax, both = axes_or_new(ax), np.r_[found.samples, found.test]
    edges = bin_edges(np.minimum(both, np.quantile(both, 0.99, method="higher")))
    overlay(ax, edges, {"Held out": (found.test, DATA), "Samples": (found.samples, SAMPLES)})
    is_discrete = diagnosis.evidence.encoding.layer.is_discrete
    ax.set_xlabel(f"{'Columns unlike' if is_discrete else 'Squared distance to'} the nearest training row")
    ax.legend()
    return ax


def plot_hidden_activity(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw each hidden unit's mean activity, and how much that varies between rows of the data.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, activity = axes_or_new(ax), diagnosis.activity
    for state, colour in {"active": DATA, "idle": NEUTRAL, "dead": "#d55e00", "saturated": "#8e44ad"}.items():
        if (units := activity.state == state).any():
            label = f"{state.capitalize()} ({units.sum():,})"
            ax.scatter(activity.mean[units], activity.spread[units], 14, colour, alpha=0.7, linewidths=0, label=label)
    if diagnosis.evidence.model.hidden in ("bernoulli", "spin"):
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.02, 0.52))
    ax.set(xlabel="Mean activity", ylabel="Standard deviation over rows")
    ax.legend()
    return ax


def plot_mixing(diagnosis: Diagnosis, ax: Axes | None = None) -> Axes:
    """Draw how Gibbs chains forget their starts, along each of the data's first principal components.

    Parameters
    ----------
    diagnosis : Diagnosis
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax, mixing = axes_or_new(ax), diagnosis.mixing
    ax.axhspan(-mixing.floor, mixing.floor, color="#eeeeee")
    for number, correlations in enumerate(mixing.correlations.T, 1):
        ax.plot(mixing.lags, correlations, marker=".", label=f"Component {number}")
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="Gibbs sweeps", ylabel="Correlation with the start", xlim=(0, None))
    ax.legend(fontsize="small")
    return ax
