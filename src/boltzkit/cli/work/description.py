"""A model of any kind, as data and in words."""

from dataclasses import asdict
from typing import Any

import numpy as np

from boltzkit.cli.work.models import is_finished, model_line, type_lines
from boltzkit.cli.work.scores import log_partition_line
from boltzkit.io.errors import counted, listed
from boltzkit.rbm.estimator import RBM

_SETTINGS = ("method", "k", "n_chains", "batch_size", "optimizer", "learning_rate", "l1", "l1_squared")
_BOOKKEEPING = ("held_out_ranks", "fingerprint", "earlier_fingerprints")


def describe(model: Any) -> tuple[dict[str, Any], list[str]]:
    kind = type(model).__name__
    if isinstance(model, RBM):
        facts, lines = _describe_rbm(model)
    elif hasattr(model, "classes_"):
        facts, lines = _describe_rbm(model.rbm_)
        facts["classes"] = model.classes_
        lines.append(f"Classes, which the last column numbers: {listed(model.classes_.tolist(), 20)}")
    else:
        names = ("n_components", "n_features_in", "n_iter", "loss")
        facts = {name: getattr(model, f"{name}_") for name in names} | {"beta_loss": model.beta_loss_}
        lines = [
            f"{counted(model.n_components_, 'component')} over {counted(model.n_features_in_, 'column')}",
            f"Loss ({model.beta_loss_}): {model.loss_:.6g} after {counted(model.n_iter_, 'iteration')}",
        ]
    return {"kind": kind, **facts}, [f"{kind}, {lines[0]}", *lines[1:]]


def _describe_rbm(model: RBM) -> tuple[dict[str, Any], list[str]]:
    notes = {name: value for name, value in model.notes_.items() if name not in _BOOKKEEPING}
    settings = {name: getattr(model, f"{name}_") for name in _SETTINGS if hasattr(model, f"{name}_")}
    log_z = model.log_partition() if model._current().log_partition else None
    facts = {
        "n_columns": model.n_features_in_,
        "n_hidden": model.n_components_,
        "hidden": model.hidden_,
        "visible": model.visible_,
        "labels": model.labels_,
        "epochs": model.n_iter_,
        "finished": is_finished(model),
        "settings": settings,
        "log_partition": log_z and asdict(log_z),
        "notes": notes,
    }
    lines = [model_line(model), "Columns:", *type_lines(model.visible_, model.labels_), *_note_lines(notes)]
    if settings:
        lines.append("Training: " + ", ".join(f"{name} {_briefly(value)}" for name, value in settings.items()))
    if not facts["finished"]:
        lines.append("Its training is unfinished: `boltzkit train --resume` goes on with it.")
    return facts, lines + ([log_partition_line(log_z)] if log_z else [])


def _briefly(value: Any) -> str:
    return "by schedule" if np.ndim(value) else f"{value:.3g}" if isinstance(value, float) else str(value)


def _note_lines(notes: dict[str, Any]) -> list[str]:
    lines = [f"Data: {notes['data']}"] if "data" in notes else []
    if shape := notes.get("image_shape"):
        divided = f", divided by {scale}" if (scale := notes.get("pixel_scale", 1)) != 1 else ""
        lines.append(f"Rows are images of {' x '.join(map(str, shape))}{divided}.")
    if score := notes.get("last_score"):
        lines.append(
            f"Log-likelihood of {counted(score['n_scored'], score['on'] + ' row')}: {score['log_likelihood']:.2f} "
            f"± {score['standard_error']:.2f} nats a row; independent columns score {score['baseline']:.2f}."
        )
    return lines
