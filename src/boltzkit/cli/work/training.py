"""`boltzkit train`: from a file to a saved model and its held-out score."""

import contextlib
import io as streams
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.cli.common import finish, say
from boltzkit.cli.reading import Reading
from boltzkit.cli.work import holdout, pixels
from boltzkit.cli.work.checkpoints import Destination
from boltzkit.cli.work.inputs import Input, Schema, open_input, other_split, similarity_weights
from boltzkit.cli.work.labels import without_unseen
from boltzkit.cli.work.models import find_column, model_line, open_rbm, type_lines
from boltzkit.cli.work.scores import Scores
from boltzkit.compute.device import find_device
from boltzkit.compute.ranks import launched_with_others
from boltzkit.io.errors import counted
from boltzkit.rbm.analysis.diagnostics.overlap import fresh_rows
from boltzkit.rbm.data.encoding import column_types
from boltzkit.rbm.estimator import RBM
from boltzkit.report.shapes import guess_image_shape

_MOST_ROWS_SCORED = 2000


@dataclass
class Setup:
    """The options that shape the data. They are saved with the model, and hold when it is resumed."""

    visible: list[str]
    image_shape: str | None
    holdout: float | None
    weigh_similar: float | None
    seed: int | None


@dataclass
class Job:
    data: Path
    reading: Reading
    validation: Path | None
    setup: Setup
    parameters: dict[str, Any]
    """Of the estimator; only those that the user gave."""
    destination: Destination
    resume: bool
    as_json: bool


def train(job: Job) -> None:
    """Under `torchrun` every process runs this, and only the first prints and writes."""
    is_shared = launched_with_others()
    leads = not is_shared or os.environ["RANK"] == "0"
    with contextlib.nullcontext() if leads else _silence():
        find_device(job.parameters["device"])
        model = _resumed(job) if job.resume else RBM(random_state=job.setup.seed or 0)
        model.set_params(**job.parameters, verbose=1, distributed=is_shared)._settings()
        found = _take_up(job, model) if job.resume else _prepare(job, model)
        held, validation = found.held_out_by(model), _validation_rows(job, found, model)
        rows, held_rows = holdout.split(found, held)
        say("\n".join(["Columns:", *type_lines(found.schema.types, found.schema.labels)]))  # type: ignore[union-attr]
        weights = similarity_weights(found, rows, Setup(**model.notes_["setup"]).weigh_similar)
        with _keeping_progress(job.destination):
            seconds = _fit(model, rows, weights, job.destination.checkpoint)
            scored_on, scores = _judge(model, validation, held_rows if len(held) else None, rows)
            if leads:
                model.save(job.destination.checkpoint)  # again, now with log Z and the score
                job.destination.publish()
        _conclude(job, model, found, rows.shape[0], seconds, scored_on, scores)


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    with contextlib.redirect_stdout(streams.StringIO()), contextlib.redirect_stderr(streams.StringIO()):
        yield


def _prepare(job: Job, model: RBM) -> Input:
    """Read the data, choose its types and its held-out rows, and tell the model."""
    setup, seed = job.setup, job.setup.seed or 0
    default, by_name = _requested_types(setup.visible)
    as_text = [name for name, kind in by_name.items() if kind in ("categorical", "ignore")]
    found = open_input(job.data, job.reading, "train", labels=as_text)
    glimpse = found.glimpse()
    cells = pixels.cells_of(glimpse, by_name)
    image_shape = _image_shape(setup.image_shape, cells) or found.data.image_shape or guess_image_shape(cells)
    if model.whiten and default == "auto":
        default = "gaussian"
    default, found.pixel_scale, reason = pixels.choose_units(cells, image_shape, default)
    if reason:
        say(reason)
    visible = _types_by_column(glimpse, default, by_name) if by_name else default
    held = holdout.draw_rows(found, 0 if _validation_file(job, found) else setup.holdout, seed)
    held, encoding = holdout.settle(found, held, visible, seed)
    labels = {encoding.names[at]: known for at, known in encoding.labels.items()}
    types = dict(zip(encoding.names, encoding.types.tolist(), strict=True))
    found.schema = Schema(types, labels, found.pixel_scale, found.conventions, image_shape)
    found.gave_schema = True
    model.set_params(visible=visible).notes_ = {
        "kind": found.data.kind,
        "image_shape": image_shape and list(image_shape),
        "pixel_scale": found.pixel_scale,
        "conventions": found.conventions,
        "has_header": found.data.has_header,
        "setup": asdict(setup),
        **_provenance(found, held),
    }
    return found


def _resumed(job: Job) -> RBM:
    model = open_rbm(path := job.destination.latest(), "train")
    saved = model.notes_.setdefault("setup", asdict(Setup([], None, None, None, None)))
    fixed = {name: (value, saved[name]) for name, value in asdict(job.setup).items()} | {
        "seed": (job.setup.seed, saved["seed"] or 0),
        "hidden": (job.parameters.get("n_components"), model.n_components_),
        "hidden_type": (job.parameters.get("hidden"), model.hidden),
        "no_intercept": (job.parameters.get("fit_intercept"), model.fit_intercept),
        "whiten": (job.parameters.get("whiten"), model.whiten),
    }
    for name, (value, before) in fixed.items():
        if value not in (None, [], before):
            raise ValueError(f"--{name.replace('_', '-')} cannot change with --resume. Leave it out, or start afresh.")
    say(f"Resuming {path} ({model_line(model)}).")
    return model.set_params(warm_start=True)


def _take_up(job: Job, model: RBM) -> Input:
    """Read the data as before."""
    found, notes = open_input(job.data, job.reading, "train", Schema.of(model)), model.notes_
    if not found.is_training_data_of(model):
        say("These are not the rows that training began with. It goes on with all of them.")
        if "fingerprint" in notes:
            notes.setdefault("earlier_fingerprints", []).append(notes["fingerprint"])
        notes |= _provenance(found, np.empty(0, int))
    return found


def _provenance(found: Input, held: np.ndarray) -> dict[str, Any]:
    """Held rows are noted by their places in `found.order`, which hold for a sorted or shuffled copy too."""
    ranks = np.flatnonzero(np.isin(found.order, held)).tolist()
    return {"data": found.data.description, "fingerprint": found.fingerprint, "held_out_ranks": ranks}


def _types_by_column(rows: Any, default: str, by_name: dict[str, str]) -> Any:
    names = list(rows.columns) if isinstance(rows, pd.DataFrame) else list(range(rows.shape[1]))
    given = {find_column(name, names, "--visible"): kind for name, kind in by_name.items()}
    return dict.fromkeys(names if default != "auto" else (), default) | given


def _requested_types(options: list[str]) -> tuple[str, dict[str, str]]:
    """The type for all columns, and the exceptions by name."""
    default, by_name = "auto", {}
    for option in options:
        name, has_name, kind = option.rpartition("=")
        if kind not in ("auto", *column_types()):
            raise ValueError(
                f"--visible has the unknown type {kind!r}. The types are auto, {', '.join(column_types())}."
            )
        if has_name:
            by_name[name] = kind
        else:
            default = kind
    return default, by_name


def _image_shape(text: str | None, cells: Any) -> tuple[int, ...] | None:
    if text is None:
        return None
    shape, width = pixels.parse_shape(text), cells.shape[1]
    if math.prod(shape) != width:
        raise ValueError(f"Images of {text} have {math.prod(shape):,} values, but the rows have {width:,}.")
    return shape


def _validation_file(job: Job, found: Input) -> tuple[Path, Reading] | None:
    """The file that was given, or else the data's own split for validation."""
    if job.validation:
        return job.validation, job.reading._replace(key=None)
    if job.setup.holdout is not None or "train" not in (found.data.key or ""):
        return None
    key = other_split(found, "valid", "validation", "val")
    return (job.data, job.reading._replace(key=key)) if key else None


def _validation_rows(job: Job, found: Input, model: RBM) -> Iterator[Any] | None:
    """In pieces, less any training rows. The file is checked now, before the wait."""
    if not (source := _validation_file(job, found)):
        return None
    validation = open_input(*source, "valid", found.schema)
    if validation.was_once_training_data_of(model):
        raise ValueError(f"The model was trained on {validation.name} earlier. Give rows that training did not see.")
    fresh = fresh_rows(validation.hashes, np.delete(found.hashes, found.held_out_by(model)))
    return validation.pieces_of(fresh)


@contextlib.contextmanager
def _keeping_progress(destination: Destination) -> Iterator[None]:
    try:
        yield
    finally:
        if kept := destination.keep_unfinished():
            say(f"Stopped. The model so far is in {kept}. Add --resume to the command to go on.")


def _fit(model: RBM, rows: Any, weights: np.ndarray | None, checkpoint: Path) -> float:
    """Return the seconds that it took."""
    began, epochs_before = time.perf_counter(), getattr(model, "n_iter_", None)
    model.notes_.pop("last_score", None)
    model._is_commanded = True
    model.fit(rows, sample_weight=weights, checkpoint=checkpoint)
    if model.n_iter_ == epochs_before:
        say("Its training was complete. --epochs, which is the total, can lengthen it.")
    model.set_params(verbose=0, warm_start=False)
    return time.perf_counter() - began


def _judge(
    model: RBM, validation: Iterator[Any] | None, held: Callable[[], Any] | None, rows: Any
) -> tuple[str, Scores]:
    """Score the fairest rows that there are, and note the result in the model."""
    if validation:
        scored_on, pieces = "validation", validation
    else:
        scored_on, pieces = ("held-out", iter([held()])) if held else ("training", iter([rows[:_MOST_ROWS_SCORED]]))
    scores = Scores.of(model, (without_unseen(piece, model.labels_, may_skip=True) for piece in pieces))
    model.notes_["last_score"] = {"on": scored_on, **scores.facts()}
    del model.notes_["last_score"]["log_partition"]
    return scored_on, scores


def _conclude(job: Job, model: RBM, found: Input, n_rows: int, seconds: float, scored_on: str, scores: Scores) -> None:
    output = job.destination.output
    facts = {
        "model": output,
        "data": job.data,
        "key": found.data.key,
        "n_rows": n_rows,
        "visible": model.visible_,
        "n_hidden": model.n_components_,
        "epochs": model.n_iter_,
        "seconds": seconds,
        "scored_on": scored_on,
    }
    caution = ["No rows were held out, so this flatters the model."] * (scored_on == "training")
    heading = f"Wrote {output}: {model_line(model)} over {counted(n_rows, 'row')}, {seconds:.1f} s."
    finish(job.as_json, facts | scores.facts(), heading, *scores.lines(f"{scored_on} row"), *caution)
