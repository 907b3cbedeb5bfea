"""Checks on the likelihood: against independent columns, and between training and held-out rows."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from boltzkit.rbm.analysis.diagnostics.evidence import Evidence, known_means, some_of
from boltzkit.rbm.analysis.diagnostics.findings import Finding, Verdict, needs_training_rows
from boltzkit.rbm.analysis.diagnostics.noise import NEGLIGIBLE_NATS, margin_of, standard_error
from boltzkit.rbm.inference.likelihood import independent_scores
from boltzkit.rbm.inference.partition import LogPartition

_TRAINING_ROWS = 5000
_GAP_TO_GAIN = 1.5


@dataclass(frozen=True)
class Scores:
    """Each row's log-likelihood."""

    test: np.ndarray
    baseline: np.ndarray
    """Of the test rows, under independent columns."""
    train: np.ndarray | None
    log_partition: LogPartition

    @classmethod
    def of(cls, evidence: Evidence) -> Scores:
        model, train = evidence.model, evidence.train and some_of(evidence.train, _TRAINING_ROWS, evidence.key)
        log_z = model.log_partition()  # before the scores, which use the best estimate so far
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the finding says so
            test = model.score_samples(evidence.test.source)
            seen = model.score_samples(train.source) if train else None
        return cls(test, _baseline(evidence), seen, log_z)

    @property
    def gain(self) -> float:
        return float(np.mean(self.test - self.baseline))

    @property
    def doubt(self) -> float:
        """The error of log Z, which all of the model's scores share."""
        log_z = self.log_partition
        return max(log_z.standard_error, 0 if log_z.settled else abs(log_z.reverse - log_z.forward) / 2)


def _baseline(evidence: Evidence) -> np.ndarray:
    """A model that was trained elsewhere has no marginals of its own, so they come from the rows at hand."""
    model, test, encoding = evidence.model, evidence.test, evidence.encoding
    if model._record:
        return model.baseline_score_samples(test.source)
    rows, span, sigma = evidence.rows(evidence.train or test), encoding.gaussian, np.ones(encoding.layer.size)
    variances = known_means((evidence.data_units - evidence.centre)[:, span] ** 2)
    sigma[span] = np.where(variances > 0, np.sqrt(variances), 1)
    return independent_scores(model._engine(), encoding, evidence.rows(test), rows.means(), sigma, len(rows))


def check_likelihood(scores: Scores, misses_correlations: bool) -> Finding:
    log_z, gain, count, doubt = scores.log_partition, scores.gain, len(scores.test), scores.doubt
    error = math.hypot(standard_error(scores.test - scores.baseline), doubt)
    numbers = {
        "log_likelihood": float(scores.test.mean()),
        "standard_error": math.hypot(standard_error(scores.test), doubt),
        "baseline": float(scores.baseline.mean()),
        "gain": gain,
        "gain_error": error,
        "n_rows": count,
    }
    summary = (
        f"Held-out rows score {numbers['log_likelihood']:.2f} ± {numbers['standard_error']:.2f} nats a row, "
        f"and {numbers['baseline']:.2f} under independent columns."
    )
    verdict, advice = _judge_gain(gain, margin_of(error, count), misses_correlations)
    if not log_z.settled:
        verdict = "note" if verdict == "ok" else verdict
        advice += (
            f" The two estimates of log Z differ by {abs(log_z.reverse - log_z.forward):.2f} nats; "
            f"anneal for {4 * log_z.n_steps} steps before you quote the score."
        )
    return Finding("likelihood", verdict, summary, advice, numbers)


def _judge_gain(gain: float, margin: float, misses_correlations: bool) -> tuple[Verdict, str]:
    if gain + margin < -NEGLIGIBLE_NATS:
        return "problem", (
            "The model is worse than ignoring all links between columns. If it overfits, train for fewer epochs; "
            "if not, lower the learning rate, or go back to the automatic settings."
        )
    if gain - margin > NEGLIGIBLE_NATS:
        return "ok", "The model has learned how the columns go together."
    if misses_correlations:
        return "problem", "The columns are linked, but the model has gained nothing from that. Train for longer."
    return "note", "No clear gain: the columns may be independent, or the rows too few to tell. More rows would help."


def check_gap(scores: Scores) -> Finding:
    if scores.train is None:
        return needs_training_rows("gap")
    gap = float(scores.train.mean() - scores.test.mean())
    error = math.hypot(standard_error(scores.train), standard_error(scores.test))
    numbers = {"train": float(scores.train.mean()), "test": float(scores.test.mean()), "gap": gap, "gap_error": error}
    summary = f"Training rows score {numbers['train']:.2f}, a gap of {gap:.2f} ± {error:.2f} nats to held-out rows."
    margin = margin_of(error, min(len(scores.train), len(scores.test)))
    # A lower held-out score both widens the gap and shrinks the gain, so its error counts in both.
    if gap - _GAP_TO_GAIN * max(scores.gain, 0) > (1 + _GAP_TO_GAIN * (scores.gain > 0)) * margin + NEGLIGIBLE_NATS:
        advice = (
            "The model overfits, or the two sets of rows differ in kind. "
            "Train for fewer epochs, use fewer hidden units or a larger l1, or get more rows."
        )
        return Finding("gap", "problem", summary, advice, numbers)
    if gap - margin > max(scores.gain / 2, NEGLIGIBLE_NATS):
        return Finding("gap", "note", summary, "The model is short of data: more rows would improve it.", numbers)
    return Finding("gap", "ok", summary, "What the model learned carries over to new rows.", numbers)
