"""Checks whether a forest can tell samples from held-out rows, and finds what gives them away.

Trees cannot learn a rule among hundreds of labels, or a sum over hundreds of spins, from so few rows. So beside each
column they see how badly the other columns predict it, and some scores of the whole row.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

from boltzkit.compute.random import generator
from boltzkit.rbm.analysis.diagnostics.evidence import Evidence, known_means, known_spreads
from boltzkit.rbm.analysis.diagnostics.findings import Finding, needs_more_rows
from boltzkit.rbm.analysis.diagnostics.noise import SURE, rank_error
from boltzkit.rbm.analysis.diagnostics.rival import Rival

_MOST_UNITS, _MOST_SAMPLES = 1000, 2000
_RIDGE = 1e-3
_TREES, _MOST_FEATURES_A_SPLIT, _LEAST_LEAF = 50, 100, 5
_LEAVES, _LEAVES_FOR_NAMING = 64, 12  # later splits are mostly noise, which would blur the columns' shares
_AUC_PROBLEM, _BLIND_AUC = 0.58, 0.7
_MOST_NAMED, _LEAST_SHARE = 5, 0.04


@dataclass(frozen=True)
class Detection:
    auc: float
    """The chance that a sample looks more like a sample than a held-out row does, to trees that saw neither."""
    error: float
    """Its standard error under a perfect model."""
    shares: dict[Any, float]
    """Each column's part in giving samples away, largest first. Empty unless columns clearly do."""

    @classmethod
    def of(cls, evidence: Evidence, rival: Rival | None) -> Detection | None:
        if evidence.is_too_few_to_tell_apart:
            return None
        units = np.concatenate([test := evidence.held_out_units, evidence.sample_units[:_MOST_SAMPLES]])
        is_sample, random = np.arange(len(units)) >= len(test), generator(evidence.key, "forest")
        columns, values, misfits, pair_energies = _column_features(evidence, units)
        scores = [pair_energies, evidence.free_energies(units), *evidence.project(units).T]
        scores += [rival.score_units(units)] if rival else []
        # Cuts fall evenly between a feature's ends, so ranks keep a few far rows from wasting them.
        features = stats.rankdata(np.column_stack([values, misfits, *scores]).astype(np.float32), axis=0)
        auc = _grow(features, is_sample, _LEAVES, random)[0]
        # Two rows that happen to be alike each help to classify the other, which can double the variance.
        error = 2**0.5 * rank_error(len(test), len(units) - len(test))
        if not _is_clear(auc, error):
            return cls(auc, error, {})
        # A score of the whole row would take the credit from the columns that it rests on.
        of_columns, importances = _grow(features[:, : -len(scores)], is_sample, _LEAVES_FOR_NAMING, random)
        shares, names = importances.reshape(2, -1).sum(0), evidence.encoding.names
        order = np.argsort(-shares, kind="stable") if _is_clear(of_columns, error) else ()
        return cls(auc, error, {names[columns[at]]: float(shares[at]) for at in order})

    @property
    def is_clear(self) -> bool:
        return _is_clear(self.auc, self.error)

    @property
    def giveaways(self) -> list[Any]:
        """The columns that stand out."""
        least = max(_LEAST_SHARE, max(self.shares.values(), default=0) / 3)
        return [name for name, share in self.shares.items() if share >= least][:_MOST_NAMED]


def _is_clear(auc: float, error: float) -> bool:
    return auc - SURE * error > 0.5


def _grow(
    features: np.ndarray, is_sample: np.ndarray, n_leaves: int, random: np.random.Generator
) -> tuple[float, np.ndarray]:
    """A forest's AUC out of bag, and each feature's importance."""
    forest = ExtraTreesClassifier(
        _TREES,
        max_features=min(features.shape[1], _MOST_FEATURES_A_SPLIT),
        max_leaf_nodes=n_leaves,
        min_samples_leaf=_LEAST_LEAF,
        bootstrap=True,
        oob_score=True,
        random_state=random.integers(2**32),
    ).fit(np.asfortranarray(features, np.float32), is_sample)
    return float(roc_auc_score(is_sample, forest.oob_decision_function_[:, 1])), forest.feature_importances_


def _column_features(evidence: Evidence, units: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The columns whose units vary most, each one's value and misfit, and each row's energy under a Gaussian.

    A misfit is the squared error of a ridge regression on the other units. That must not favour either side, so it
    is fitted to the training rows, or else to both sides at once.
    """
    lessons = evidence.data_units if evidence.train else units
    chosen = np.sort(np.argsort(-known_spreads(lessons), kind="stable")[:_MOST_UNITS])
    columns, owners = np.unique(evidence.encoding.column_of_unit[chosen], return_inverse=True)
    centre = known_means(lessons[:, chosen])
    lessons, centred = (np.nan_to_num(each[:, chosen] - centre).astype(float) for each in (lessons, units))
    covariance = lessons.T @ lessons / len(lessons)
    ridge = (_RIDGE + len(chosen) / len(lessons) / 2) * (np.trace(covariance) / len(chosen) or 1)
    precision = np.linalg.inv(covariance + ridge * np.eye(len(chosen)))
    pulls = centred @ precision
    values, misfits = np.empty((2, len(units), len(columns)), np.float32)
    for at in range(len(columns)):
        own = np.flatnonzero(owners == at)
        values[:, at] = centred[:, own] @ np.arange(1, len(own) + 1)  # of a label or bin, its number
        # The column's own units are left out together, or each label would predict the others' absence.
        misfits[:, at] = np.sum((pulls[:, own] @ np.linalg.inv(precision[np.ix_(own, own)])) ** 2, 1)
    return columns, values, misfits, np.sum(pulls * centred, 1)


def check_classifier(found: Detection | None) -> Finding:
    if found is None:
        return needs_more_rows("classifier")
    numbers = {"auc": found.auc, "auc_error": found.error}
    summary = (
        f"A forest tells samples from held-out rows with an AUC of {found.auc:.2f} ± {found.error:.2f}, "
        "where 0.5 is chance and 1 is certainty."
    )
    if not found.is_clear:
        if found.auc + SURE * found.error > _BLIND_AUC:
            return Finding("classifier", "note", summary, "So few rows could hide a large difference.", numbers)
        return Finding("classifier", "ok", summary, "That is not clearly better than chance.", numbers)
    named = ", ".join(repr(str(name)) for name in found.giveaways)
    summary += f" These columns give them away most: {named}." if named else " No one column stands out."
    if found.auc <= _AUC_PROBLEM:
        return Finding("classifier", "note", summary, "The difference is slight.", numbers, found.giveaways)
    advice = "Train for longer, or use more hidden units or a smaller l1."
    advice += " If one of those columns follows from others, leave it out and work it out afterwards." * bool(named)
    return Finding("classifier", "problem", summary, advice, numbers, found.giveaways)
