"""Finds the held-out rows and the training rows that a report compares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boltzkit.cli.reading import Reading
from boltzkit.cli.work.inputs import Input, Schema, has_key, open_input, similarity_weights, take, without_unseen
from boltzkit.compute.random import generator
from boltzkit.rbm import stream
from boltzkit.rbm.estimator import RBM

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
    schema, notes = Schema.of(model), model.notes_
    tested = open_input(data, reading, "test", schema)
    trained: Input | None = tested if tested.is_training_data_of(model) else None
    if train:
        trained = open_input(train, reading._replace(key=None), "train", schema)
    elif not trained and tested.data.key not in (None, "train") and has_key(data, "train"):
        trained = open_input(data, reading._replace(key="train"), "train", schema)
    held = np.array(notes.get("held_out_rows", []) if trained and trained.is_training_data_of(model) else [], int)
    if not tested.is_training_data_of(model):
        test, about = _load(tested), [f"Held-out rows: {tested.data.description}."]
    elif len(held):
        test, about = (
            _load(tested, only=held),
            [f"Held-out rows: the {len(held):,} that training left out of {data.name}."],
        )
    else:
        raise ValueError(
            f"The model was trained on all of {data}, and a report needs rows that it has not seen. "
            "Give a file of other rows, or train with --holdout 0.1."
        )
    test, seen, weights = without_unseen(test, schema.labels, skip_unseen), None, None
    if trained:
        seen = without_unseen(_load(trained, without=held), schema.labels, skip_unseen)
        weights = similarity_weights(trained, seen, notes.get("setup", {}).get("weigh_similar"))
        about.append(f"Training rows: {seen.shape[0]:,} of {trained.data.description}.")
    else:
        about.append("Pass the training file with --train to check for overfitting and copying too.")
    return Splits(test, seen, weights, tested.data.key, about)


def _load(found: Input, only: np.ndarray | None = None, without: np.ndarray | None = None) -> Any:
    """Of a file too large for memory, a random sample."""
    rows = np.delete(np.arange(found.n_rows), [] if without is None else without) if only is None else only
    if not found.is_streamed:
        return take(next(found.pieces()), rows)
    size = min(len(rows), max(1000, _CELLS_OF_A_STREAM // found.data.values.shape[1]))
    rows, start, parts = np.sort(generator("report").choice(rows, size, replace=False)), 0, []
    for piece in found.pieces():
        parts.append(take(piece, rows[(rows >= start) & (rows < start + len(piece))] - start))
        start += len(piece)
    return stream._joined(parts)
