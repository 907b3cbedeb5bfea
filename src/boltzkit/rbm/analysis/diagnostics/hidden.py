"""Checks for hidden units that do nothing."""

from dataclasses import dataclass

import numpy as np

from boltzkit.rbm.analysis.diagnostics.evidence import Evidence
from boltzkit.rbm.analysis.diagnostics.findings import Finding

_NEVER, _LEAST_SPREAD = 0.01, 0.005
_RELU_OFF = 0.1  # a rectified unit's mean falls only as one over its field
_STUCK_PROBLEM, _UNUSED_NOTE, _LEAST_ROWS = 0.5, 0.25, 100


@dataclass(frozen=True)
class Activity:
    """For each hidden unit, over the data's rows. Spins are rescaled to the chance of being +1."""

    mean: np.ndarray
    spread: np.ndarray
    state: np.ndarray
    """ "dead" (never on), "saturated" (never off), "idle" (the same for every row) or "active"."""

    @classmethod
    def of(cls, evidence: Evidence) -> Activity:
        kind, means = evidence.model.hidden_, np.asarray(evidence.model.transform(evidence.reference.source))
        if len(means) < _LEAST_ROWS:  # too few to show every unit at work
            means = np.concatenate([means, np.asarray(evidence.model.transform(evidence.samples))])
        means = (means + 1) / 2 if kind == "spin" else means
        dead = means.max(0) < {"relu": _RELU_OFF, "bernoulli": _NEVER, "spin": _NEVER}.get(kind, -np.inf)
        saturated = (means.min(0) > 1 - _NEVER) & (kind in ("bernoulli", "spin"))
        state = np.select([dead, saturated, means.std(0) < _LEAST_SPREAD], ["dead", "saturated", "idle"], "active")
        return cls(means.mean(0), means.std(0), state)


def check_hidden(activity: Activity) -> Finding:
    total = len(activity.state)
    counts = {state: int(np.sum(activity.state == state)) for state in ("active", "dead", "saturated", "idle")}
    numbers = {**counts, "mean_activity": float(activity.mean.mean())}
    summary = (
        f"{counts['active']:,} of {total:,} hidden units respond to the data; {counts['dead']:,} are dead (never on), "
        f"{counts['saturated']:,} saturated (never off) and {counts['idle']:,} idle."
    )
    if counts["dead"] + counts["saturated"] > _STUCK_PROBLEM * total:
        advice = "Stuck units cannot learn. Lower the learning rate, or ease the sparsity target."
        return Finding("hidden", "problem", summary, advice, numbers)
    if total - counts["active"] > _UNUSED_NOTE * total:
        advice = "If the other checks pass, fewer hidden units would do as well, and sooner."
        return Finding("hidden", "note", summary, advice, numbers)
    return Finding("hidden", "ok", summary, "The layer is in use.", numbers)
