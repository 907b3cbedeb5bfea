"""Checks the likelihood against a mixture's, since beating independent columns proves little."""

import math
from dataclasses import dataclass, replace

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.analysis.diagnostics.evidence import Evidence, affordable_rows
from boltzkit.rbm.analysis.diagnostics.findings import Finding, needs_training_rows
from boltzkit.rbm.analysis.diagnostics.mixture import Cells, Family, Mixture, best_mixture
from boltzkit.rbm.analysis.diagnostics.noise import NEGLIGIBLE_NATS, margin_of, standard_error
from boltzkit.rbm.analysis.diagnostics.scores import Scores
from boltzkit.rbm.data.rows import Rows, binarised, split_weights

_MOST_ROWS = 5000
# Each pattern of gaps needs its own factor of each covariance matrix.
_MOST_CORRELATED_UNITS, _MOST_CORRELATED_WITH_GAPS = 1000, 50
_FAR_BEHIND_NATS, _FAR_BEHIND_SHARE = 0.1, 0.1


@dataclass(frozen=True)
class Rival:
    mixture: Mixture
    is_real: np.ndarray
    rows: np.ndarray
    """The numbers of the test rows that were scored."""
    scores: np.ndarray
    """Their log-likelihoods, over the user's own values, as the model's are."""

    @classmethod
    def of(cls, evidence: Evidence) -> Rival | None:
        if evidence.train is None:
            return None
        encoding, random = evidence.encoding, generator(evidence.key, "rival")
        layer, size = encoding.layer, affordable_rows(evidence.model, _MOST_ROWS)
        is_real = np.zeros(layer.size, bool)
        is_real[encoding.gaussian] = True

        def cells_of(rows: Rows) -> Cells:
            units = binarised(layer, rows.take(slice(None))).astype(np.float32)
            return Cells(units, is_real, rows.relative_weights)

        numbers, weights = split_weights(evidence.train_weight, evidence.train.n_rows)
        train = replace(evidence.rows(evidence.train), numbers=numbers, weights=weights).sample(size, evidence.key)
        chosen = random.permutation(evidence.test.n_rows)[:size]
        test = evidence.rows(evidence.test.select(chosen))

        family = Family(layer.part(~is_real), encoding.least_sigma(evidence.model.min_sigma)[is_real] ** 2, False)
        most = _MOST_CORRELATED_WITH_GAPS if train.has_gaps or test.has_gaps else _MOST_CORRELATED_UNITS
        families = [family, replace(family, is_full=True)] if 1 < is_real.sum() <= most else [family]
        mixture = best_mixture(cells_of(train), families, random)
        scores = mixture.score_samples(cells_of(test)) + encoding.log_density_offset(test, np.ones(layer.size))
        return cls(mixture, is_real, chosen, scores)

    def score_units(self, units: np.ndarray) -> np.ndarray:
        return self.mixture.score_samples(Cells(units, self.is_real, np.ones(len(units))))

    @property
    def name(self) -> str:
        size, has_reals = len(self.mixture.log_shares), self.is_real.any()
        if size == 1:
            return "one Gaussian" if self.is_real.all() else "a mixture of one class"
        kind = "Gaussians" if self.is_real.all() else "latent classes" + " with Gaussian numbers" * bool(has_reals)
        return f"a mixture of {size} {kind}"


def check_rival(rival: Rival | None, scores: Scores) -> Finding:
    if rival is None:
        return needs_training_rows("rival")
    leads, its_gain = scores.test[rival.rows] - rival.scores, float(np.mean(rival.scores - scores.baseline[rival.rows]))
    lead, error = float(leads.mean()), math.hypot(standard_error(leads), scores.doubt)
    numbers = {
        "log_likelihood": float(rival.scores.mean()),
        "lead": lead,
        "lead_error": error,
        "n_classes": len(rival.mixture.log_shares),
        "n_rows": len(leads),
    }
    summary = (
        f"Fitted to the training rows, {rival.name} scores {numbers['log_likelihood']:.2f}: the model is "
        f"{abs(lead):.2f} ± {error:.2f} nats a row {'behind' if lead < 0 else 'ahead'}."
    )
    margin = margin_of(error, len(leads))
    if -lead - margin > max(_FAR_BEHIND_NATS, _FAR_BEHIND_SHARE * its_gain):
        advice = "That simpler model suits these rows better. Use it, or train for longer with more hidden units."
        return Finding("rival", "problem", summary, advice, numbers)
    if -lead - margin > NEGLIGIBLE_NATS:
        advice = "That simpler model is a little better; more hidden units or longer training may close the gap."
        return Finding("rival", "note", summary, advice, numbers)
    advice = "The model finds more than clusters." if lead > margin else "Neither is clearly the better."
    return Finding("rival", "ok", summary, advice, numbers)
