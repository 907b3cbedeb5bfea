"""The migration from model file format 1 to format 2."""

from typing import Any

import numpy as np

from boltzkit.rbm.format import fitted_from

_LOG_SIGMA = "visible.gaussian.log_sigma"


def migrated(old: dict[str, Any]) -> dict[str, Any]:
    """The content of an RBM's file, or of a classifier's."""
    if "rbm" in old:
        return {"settings": _settings(old["parameters"]), "classes": old["classes"], "rbm": migrated(old["rbm"])}
    fitted, training, state = old["fitted"], old["training"], old["state"]
    parameters = {name.removesuffix("_"): array for name, array in fitted["parameters"].items()}
    new = {
        "settings": _settings(old["parameters"]),
        "model": {"hidden_type": fitted["hidden"], **parameters, "hidden_parameters": {}, "visible_parameters": {}},
        "columns": _columns(fitted["encoding"]),
        "log_partition": fitted["log_partition"],
        "anchors": fitted["anchors"],
        "anchors_began_at_rows": bool(training) and fitted["anchors"] is not None,
        "random": {"key": state["_key"], "n_draws": state["_draws"]},
        "training": training and _training(training, state["trials_"]),
        "checkpoint": None,
        "notes": old["notes"],
    }
    restored = fitted_from(new)
    if log_z := new["log_partition"]:  # it was the standardised model's
        new["log_partition"] = log_z | {
            name: log_z[name] + restored.energy_offset for name in ("value", "forward", "reverse")
        }
    if training and not training["was_edited"]:
        new["checkpoint"] = _checkpoint(training, restored.encoding.gaussian)
    return new


def _name(name: Any) -> Any:
    return {"type": "tuple", "value": name} if isinstance(name, list) else name


def _settings(old: dict[str, Any]) -> dict[str, Any]:
    if isinstance(old.get("visible"), list):
        return old | {"visible": [[_name(name), kind] for name, kind in old["visible"]]}
    return old


def _columns(old: dict[str, Any]) -> dict[str, Any]:
    names = old["container"]["names"]
    return {
        **old,
        **old["container"],
        "names": names and list(map(_name, names)),
        "labels": [{"column": column, "values": labels} for column, labels in old["labels"]],
        "bins": [{"column": column, **bins} for column, bins in old["bins"]],
    }


def _training(old: dict[str, Any], trials: list[dict[str, Any]]) -> dict[str, Any]:
    recipe = old["recipe"] | {
        "fit_intercept": True,
        "l1_squared": 0.0,
        "whitening": 0.0,
        "work_of_trials": 0.0,
        "first_activity": None,
        "start": "narrow" if old["recipe"]["first_sigma"] < 1 else "independent",
    }
    return old | {"recipe": recipe, "digest": None, "unit_means": old["learner"]["visible_offset"], "trials": trials}


def _checkpoint(old: dict[str, Any], gaussian: slice) -> dict[str, Any]:
    """Format 1 had a log σ for every visible unit."""

    def renamed(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        found = {name: array for name, array in arrays.items() if name != "log_sigma"}
        return found | ({_LOG_SIGMA: arrays["log_sigma"][gaussian]} if arrays and gaussian.stop else {})

    learner, modes = old["learner"], old["balancing"]
    return old | {
        "parameters": renamed(learner["model"] | {"log_sigma": learner["log_sigma"]}),
        "floors": renamed({"log_sigma": learner["least_log_sigma"]}),
        **{name: renamed(learner[name]) for name in ("velocities", "squares")},
        "hidden_means": learner["activity"],
        "chains": learner["chains"],
        **dict.fromkeys(("mask", "damped_axes", "trajectory")),
        "averages": renamed(old["averages"]),
        "modes": modes | {"anchors": old["anchors"], "spurious": modes["strays"]},
    }
