"""Checks that the model's free energy is spread over samples as it is over held-out rows.

Its variance is the specific heat. A classifier hardly sees that a variance is a quarter too low, so it is
compared directly.
"""

import math
from dataclasses import dataclass

import numpy as np

from boltzkit.rbm.analysis.diagnostics.evidence import Evidence
from boltzkit.rbm.analysis.diagnostics.findings import Finding, needs_more_rows
from boltzkit.rbm.analysis.diagnostics.noise import NEGLIGIBLE_NATS, margin_of

_SHIFT_PROBLEM = 0.25  # standard deviations
_VARIANCE_PROBLEM = 0.05  # as a share


@dataclass(frozen=True)
class Energies:
    """Each row's free energy, less the samples' mean."""

    samples: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, evidence: Evidence) -> Energies | None:
        if evidence.is_too_few_to_tell_apart:
            return None
        samples, test = map(evidence.free_energies, (evidence.sample_units, evidence.held_out_units))
        return cls(samples - samples.mean(), test - samples.mean())


def check_energy(energies: Energies | None) -> Finding:
    if energies is None:
        return needs_more_rows("energy")
    sides = energies.samples, energies.test
    # The floor keeps an energy that hardly varies from giving a wild ratio.
    variances = [float(side.var(ddof=1)) + NEGLIGIBLE_NATS for side in sides]
    ratio, shift = variances[0] / variances[1], float(sides[0].mean() - sides[1].mean())
    # Under a perfect model both sides have the moments of their pool.
    pool, noise = np.concatenate([side - side.mean() for side in sides]), math.sqrt(sum(1 / len(x) for x in sides))
    variance = float(pool.var()) + NEGLIGIBLE_NATS
    shift_error, ratio_error = noise * math.sqrt(variance), noise * float(np.std(pool**2)) / variance
    numbers = {"shift": shift, "shift_error": shift_error, "variance_ratio": ratio, "ratio_error": ratio * ratio_error}
    summary = (
        f"The samples' free energy is {abs(shift):.2f} ± {shift_error:.2f} nats {'below' if shift < 0 else 'above'} "
        f"that of held-out rows, with {ratio:.2f} ± {ratio * ratio_error:.2f} times its variance (the specific heat)."
    )
    sure = margin_of(1, min(map(len, sides)))
    if abs(variances[0] - variances[1]) / variance - sure * ratio_error > _VARIANCE_PROBLEM:
        advice = f"Samples are {'more alike' if ratio < 1 else 'more varied'} than real rows. Train for longer."
        return Finding("energy", "problem", summary, advice, numbers)
    if abs(shift) - sure * shift_error > _SHIFT_PROBLEM * math.sqrt(variance):
        advice = (
            "The model favours its own rows over real ones. If it overfits, use a larger l1; if not, train for longer."
            if shift < 0
            else "Samples are noisier than real rows. Train for longer, or use a smaller l1."
        )
        return Finding("energy", "problem", summary, advice, numbers)
    return Finding("energy", "ok", summary, "No clear fault shows.", numbers)
