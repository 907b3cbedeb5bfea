"""Finds the held-out rows and the training rows that a report compares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boltzkit.cli.reading import Reading
from boltzkit.cli.work.inputs import Input, Schema, open_input, other_split, similarity_weights
from boltzkit.cli.work.labels import without_unseen
from boltzkit.compute.random import generator
from boltzkit.rbm.estimator import RBM
from boltzkit.rbm.train import stream

_CELLS_OF_A_STREAM = 50_000_000


@dataclass
class Splits:
    test: Any
    train: Any
    weights: np.ndarray | None
    key: str | None
    about: list[str]
    """Which rows these are, in words."""


def find(model: RBM, data: Path, train: Path | None, reading: Reading, skip_unseen: bool) -> Splits:
    tested = open_input(data, reading, "test", Schema.of(model))
    test, about = _held_out(model, tested)
    test, key = without_unseen(test, model.labels_, skip_unseen), tested.data.key
    if not (trained := _training_file(model, tested, train, reading)):
        hint = "Pass the training file with --train to check for overfitting and copying too."
        return Splits(test, None, None, key, [about, hint])
    seen = without_unseen(_load(trained, without=trained.held_out_by(model)), model.labels_, skip_unseen)
    weights = similarity_weights(trained, seen, model.notes_.get("setup", {}).get("weigh_similar"))
    return Splits(test, seen, weights, key, [about, f"Training rows: {seen.shape[0]:,} from {trained.name}."])


def _held_out(model: RBM, tested: Input) -> tuple[Any, str]:
    if not tested.was_seen_by(model):
        return _load(tested), f"Held-out rows: from {tested.name}."
    if len(held := tested.held_out_by(model)):
        return _load(tested, only=held), f"Held-out rows: the {len(held):,} that training left out of {tested.name}."
    raise ValueError(
        f"The model was trained on the rows of {tested.path}, and a report needs rows that it has not seen. "
        "Give a file of other rows, or train with --holdout 0.1."
    )


def _training_file(model: RBM, tested: Input, given: Path | None, reading: Reading) -> Input | None:
    if given:
        return open_input(given, reading._replace(key=None), "train", tested.schema)
    if tested.is_training_data_of(model):
        return tested
    if not (key := other_split(tested, "train")):
        return None
    found = open_input(tested.path, reading._replace(key=key), "train", tested.schema)
    return found if found.is_training_data_of(model) or "fingerprint" not in model.notes_ else None


def _load(found: Input, only: np.ndarray | None = None, without: np.ndarray | None = None) -> Any:
    """Of a file too large for memory, a random sample."""
    rows = np.delete(np.arange(found.n_rows), [] if without is None else without) if only is None else only
    if not found.is_streamed:
        return next(found.pieces_of(rows))
    size = min(len(rows), max(1000, _CELLS_OF_A_STREAM // found.data.values.shape[1]))
    return stream.joined(list(found.pieces_of(np.sort(generator("report").choice(rows, size, replace=False)))))
