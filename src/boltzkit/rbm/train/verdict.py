"""How a trial is scored."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boltzkit.rbm.data.rows import Rows, States
from boltzkit.rbm.inference.likelihood import label_log_probabilities, log_masses
from boltzkit.rbm.inference.mode_map import map_modes
from boltzkit.rbm.inference.partition import annealed_log_partition, exact_log_partition
from boltzkit.rbm.inference.pseudo import pseudo_log_likelihood
from boltzkit.rbm.train.trainer import Trainer

LIKELIHOOD, PSEUDO_LIKELIHOOD = "likelihood", "pseudo-likelihood"
_OUTLIER_DEVIATIONS = 4


class Verdict(NamedTuple):
    """Mean scores in standardised units. Likelihoods take the less flattering estimate of log Z."""

    criterion: str
    held_out: float
    training: float
    standard_error: float
    lag: float


def needs_pseudo_likelihood(trainer: Trainer, held_out: Rows) -> bool:
    """Where quick annealing cannot weigh the modes, their weights' chance errors would decide among the trials.

    The pseudo-likelihood is blind to those, and the final run has them put right.
    """
    has_gaps = held_out.has_gaps or trainer.gaps
    return trainer.keeper.is_unsure and trainer.training.learner.model.visible.is_discrete and not has_gaps


def judge(trainer: Trainer, seen: Rows, held_out: Rows, criterion: str, work: float) -> Verdict:
    training, engine, model = trainer.training, trainer.engine, trainer.training.result()
    mode_map, log_z = None, None
    if criterion == LIKELIHOOD:
        mode_map = map_modes(engine, model, np.asarray(trainer.keeper.renew_anchors()))
        log_z = exact_log_partition(engine, model, most_terms=work / 20)
        log_z = log_z or annealed_log_partition(engine, model, mode_map, training.key, n_chains=64, most_work=work)

    def score(rows: Rows) -> float:
        jacobian = np.concatenate([~np.isnan(rows.take(piece)) @ model.visible.log_scale for piece in rows.pieces()])
        states = States(rows, model.visible)
        if log_z:
            scores = log_masses(engine, model, mode_map, replace(states, binarises=True), patient=False)
            scores -= jacobian + max(log_z.forward, log_z.value)
        else:
            scores = pseudo_log_likelihood(engine, model, replace(states, binarises=True), exact=True)
        if weight := training.recipe.discriminative_weight:
            chances = label_log_probabilities(engine, model, mode_map, states)
            scores += weight * np.sum(chances * rows.take(slice(None))[:, -chances.shape[1] :], axis=1)
        if not model.visible.is_discrete:  # under Gaussian tails, one outlier would decide among the trials
            low, middle = np.quantile(scores, [0.16, 0.5])
            scores = np.maximum(scores, middle - _OUTLIER_DEVIATIONS * (middle - low))
        return float(np.average(scores, weights=rows.weights))

    scores = score(held_out), score(seen.sample(len(held_out), training.key))
    return Verdict(criterion, *scores, log_z.standard_error if log_z else 0.0, training.modes.lag)
