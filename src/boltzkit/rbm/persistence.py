"""An RBM's state as plain data and arrays, and back. These layouts are part of the model file's format."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from boltzkit.rbm.columns.bins import Bins
from boltzkit.rbm.columns.container import Container
from boltzkit.rbm.columns.encoding import Encoding
from boltzkit.rbm.fitted import Fitted, Parameters
from boltzkit.rbm.model import PARAMETERS, Model
from boltzkit.rbm.partition import LogPartition
from boltzkit.rbm.recipe import Recipe
from boltzkit.rbm.training import Balancing, Training
from boltzkit.rbm.units import HIDDEN_TYPES, Layer
from boltzkit.rbm.update import Learner

_OF_THIS_MACHINE = ("device", "distributed")


def _fields(record: Any, *left_out: str) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.name not in left_out}


def _name(name: Any) -> Any:
    """JSON has turned the tuples of a column index with several levels into lists."""
    return tuple(name) if isinstance(name, list) else name


def plain_parameters(parameters: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Functions are kept as the lists that they give. A generator is dropped: the key drawn from it is saved."""
    plain = {name: settings[name] for name in parameters if name not in _OF_THIS_MACHINE}
    if isinstance(plain.get("visible"), Mapping):
        plain["visible"] = list(plain["visible"].items())
    if not isinstance(plain["random_state"], int | np.integer):
        plain["random_state"] = None
    return plain


def restore_parameters(plain: dict[str, Any]) -> dict[str, Any]:
    if isinstance(plain.get("visible"), list):
        return {**plain, "visible": {_name(name): kind for name, kind in plain["visible"]}}
    return plain


def plain_fitted(fitted: Fitted) -> dict[str, Any]:
    encoding = fitted.encoding
    return {
        "parameters": fitted.parameters._asdict(),
        "hidden": fitted.hidden.blocks[0].name,
        "encoding": {
            **_fields(encoding),
            "container": _fields(encoding.container),
            "types": encoding.types.tolist(),
            "labels": list(encoding.labels.items()),
            "bins": [(column, _fields(bins)) for column, bins in encoding.bins.items()],
        },
        "anchors": fitted.anchors,
        "log_partition": fitted.log_partition and asdict(fitted.log_partition),
    }


def restore_fitted(plain: dict[str, Any]) -> Fitted:
    saved, parameters = plain["encoding"], Parameters(**plain["parameters"])
    names = saved["container"]["names"]
    rebuilt = {
        "container": Container(**{**saved["container"], "names": names and list(map(_name, names))}),
        "types": np.array(saved["types"]),
        "labels": dict(saved["labels"]),
        "bins": {column: Bins(**bins) for column, bins in saved["bins"]},
    }
    fitted = Fitted(
        parameters,
        Encoding(**{**saved, **rebuilt}),
        Layer(HIDDEN_TYPES[plain["hidden"]](len(parameters.intercept_hidden_))),
        plain["anchors"],
        plain["log_partition"] and LogPartition(**plain["log_partition"]),
    )
    n_hidden = fitted.scaled.model.hidden.size
    if fitted.anchors is not None:
        _require_shapes([fitted.anchors], [(max(1, len(fitted.anchors)), n_hidden)])
    return fitted


def plain_training(training: Training | None) -> dict[str, Any] | None:
    if training is None or training.is_broken:
        return None
    learner = training.learner
    model = {name: learner.parameter(name) for name in PARAMETERS}
    return {
        **_fields(training, "updater", "reservoir"),
        "recipe": asdict(training.recipe),
        "balancing": _fields(training.balancing),
        "learner": {**_fields(learner), "model": model},
    }


def restore_training(plain: dict[str, Any] | None, fitted: Fitted) -> Training | None:
    if plain is None:
        return None
    visible, hidden, recipe = fitted.encoding.layer, fitted.hidden, Recipe(**plain["recipe"])
    learner = Learner(**{**plain["learner"], "model": Model(visible, hidden, **plain["learner"]["model"])})
    training = Training(**{**plain, "recipe": recipe, "learner": learner, "balancing": Balancing(**plain["balancing"])})
    # The kernels trust these shapes.
    _require_shapes(
        [*map(learner.parameter, PARAMETERS), learner.chains, training.ladder],
        [
            (visible.size, hidden.size),
            (visible.size,),
            (hidden.size,),
            (recipe.n_kept_chains, hidden.size),
            (recipe.rungs,),
        ],
    )
    if min(recipe.batch_size, recipe.k, recipe.n_chains) < 1:
        raise ValueError("the recipe has a size below 1")
    return training


def _require_shapes(arrays: Any, shapes: list[tuple[int, ...]]) -> None:
    if [array.shape for array in arrays] != shapes:
        raise ValueError(f"arrays of shapes {shapes} were expected")
