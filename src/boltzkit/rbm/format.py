"""An RBM's part of model file format 2, field by field, as docs/model-file.md describes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from boltzkit.rbm.backend.update import Learner
from boltzkit.rbm.data.bins import Bins
from boltzkit.rbm.data.container import Container
from boltzkit.rbm.data.encoding import Encoding, column_types
from boltzkit.rbm.data.labels import from_json, to_json
from boltzkit.rbm.draws import Draws
from boltzkit.rbm.fitted import Fitted
from boltzkit.rbm.inference.partition import LogPartition
from boltzkit.rbm.public import Parameters
from boltzkit.rbm.train.modes.state import ModeState
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.state import Averages, Clock, Record, Seen, Sparsity, Training
from boltzkit.rbm.train.trajectory import Trajectory
from boltzkit.rbm.train.whitening import RANK
from boltzkit.rbm.units import UNIT_TYPES
from boltzkit.storage import ModelFileError

_OF_THIS_MACHINE = ("device", "distributed")


class _Fields(dict[str, str]):
    """From a record's names in the file to its attributes. One that differs is written file_name:attribute."""

    def __init__(self, names: str) -> None:
        super().__init__((name.partition(":")[0], name.rpartition(":")[2]) for name in names.split())

    def of(self, record: Any) -> dict[str, Any]:
        return {name: getattr(record, attribute) for name, attribute in self.items()}

    def arguments(self, content: Mapping[str, Any]) -> dict[str, Any]:
        return {attribute: content[name] for name, attribute in self.items()}


_PARAMETERS = _Fields(
    "components:components_ intercept_visible:intercept_visible_ intercept_hidden:intercept_hidden_ sigma:sigma_ "
    "hidden_parameters:hidden_parameters_ visible_parameters:visible_parameters_"
)
_COLUMNS = _Fields("centre spread whole decimals low high whitener")
_BINS = _Fields("edges means is_point tail_share")
_LOG_PARTITION = _Fields("value forward reverse standard_error exact settled n_steps")
_RECIPE = _Fields(
    "n_components method k n_chains n_temperatures batch_size n_iter optimizer learning_rate learning_rate_decay "
    "momentum averaging centering fit_intercept weight_decay l1 l1_squared sparsity_target sparsity_cost "
    "most_sparsity_gain learn_sigma sigma_learning_rate whitening first_activity start discriminative_weight "
    "chain_lifetime balancing max_time time_share work_of_trials"
)
_CLOCK = _Fields("epoch update_in_round updates progress seconds")
_SEEN = _Fields("n_rows digest streamed_weight streamed_rows")
_LEARNER = _Fields("floors hidden_means:activity chains velocities squares mask damped_axes")
_STEP = _Fields("ladder gap_values optimizer_born")
_AVERAGES = _Fields("averages:parameters n_averaged:count")
_SPARSITY = _Fields("sparsity_gain:gain sparsity_miss:miss")
_MODES = _Fields("anchors lag next_look spurious work")
_TRAJECTORY = _Fields("frozen reservoir rate_factor")


class Saved(NamedTuple):
    settings: dict[str, Any]
    fitted: Fitted
    record: Record | None
    training: Training | None
    draws: Draws
    notes: dict[str, Any]


def content_of(saved: Saved, is_final: bool) -> dict[str, Any]:
    fitted, record = saved.fitted, saved.record
    is_private = not is_final and fitted.data_anchors is not None
    return {
        "settings": saved.settings,
        "model": {"hidden_type": fitted.hidden_type, **_PARAMETERS.of(fitted.parameters)},
        "columns": _columns_of(fitted.encoding),
        "log_partition": fitted.log_partition and _LOG_PARTITION.of(fitted.log_partition),
        "anchors": fitted.data_anchors if is_private else fitted.anchors,
        "anchors_began_at_rows": is_private,
        "random": {"key": saved.draws.key, "n_draws": saved.draws.count},
        "training": record and _training_of(record),
        "checkpoint": saved.training and _checkpoint_of(saved.training),
        "notes": saved.notes,
    }


def restored(content: dict[str, Any]) -> Saved:
    fitted, record = fitted_from(content), content["training"] and _record_from(content["training"])
    if (anchors := content["anchors"]) is not None:
        _require_shapes([anchors], [(max(1, len(anchors)), fitted.n_hidden)])
    is_private = content["anchors_began_at_rows"]
    fitted.data_anchors = anchors if is_private else None
    fitted.anchors = None if is_private and record.is_finished else anchors
    if record:
        _require_shapes([record.unit_means], [(fitted.model.visible.size,)])
    draws = Draws(int(content["random"]["key"]), int(content["random"]["n_draws"]), birthplace=None)
    training = content["checkpoint"] and _training_from(content["checkpoint"], record, fitted, draws.key)
    return Saved(
        settings_from(content["settings"]), fitted, record or None, training or None, draws, dict(content["notes"])
    )


def settings_of(parameters: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Functions are kept as the lists that they give. A generator is dropped: the key drawn from it is saved."""
    plain = {name: settings[name] for name in parameters if name not in _OF_THIS_MACHINE}
    plain["n_components"] = parameters["n_components"]
    if isinstance(plain.get("visible"), Mapping):
        plain["visible"] = [[to_json(name), kind] for name, kind in plain["visible"].items()]
    if not isinstance(plain["random_state"], int | np.integer):
        plain["random_state"] = None
    return plain


def settings_from(plain: dict[str, Any]) -> dict[str, Any]:
    if isinstance(plain.get("visible"), list):
        return {**plain, "visible": {from_json(name): kind for name, kind in plain["visible"]}}
    return plain


def _columns_of(encoding: Encoding) -> dict[str, Any]:
    container, types = encoding.container, encoding.types.tolist()
    # The categories of an ignored column may be people's names.
    dtypes = [
        "object" if isinstance(dtype, dict) and kind == "ignore" else dtype
        for dtype, kind in zip(container.dtypes, types, strict=False)
    ]
    return {
        "library": container.library,
        "names": container.names and list(map(to_json, container.names)),
        "dtypes": [_converted(dtype, to_json) for dtype in dtypes],
        "types": types,
        "labels": [
            {"column": column, "values": list(map(to_json, labels))} for column, labels in encoding.labels.items()
        ],
        "bins": [{"column": column, **_BINS.of(bins)} for column, bins in encoding.bins.items()],
        **_COLUMNS.of(encoding),
    }


def _converted(dtype: Any, convert: Any) -> Any:
    return {**dtype, "categories": list(map(convert, dtype["categories"]))} if isinstance(dtype, dict) else dtype


def fitted_from(content: dict[str, Any]) -> Fitted:
    """Without its anchors."""
    columns, model, log_z = content["columns"], content["model"], content["log_partition"]
    unknown = {*columns["types"]} - {*column_types()} | {model["hidden_type"]} - {*UNIT_TYPES["hidden"]}
    if unknown:
        raise ModelFileError(
            f"The model has units of the unknown type {min(unknown)!r}. "
            "Import the module that defines it, or upgrade boltzkit."
        )
    names, dtypes = columns["names"], [_converted(dtype, from_json) for dtype in columns["dtypes"]]
    encoding = Encoding(
        container=Container(columns["library"], dtypes, names and list(map(from_json, names))),
        types=np.array(columns["types"]),
        labels={each["column"]: list(map(from_json, each["values"])) for each in columns["labels"]},
        bins={each["column"]: Bins(**_BINS.arguments(each)) for each in columns["bins"]},
        **_COLUMNS.arguments(columns),
    )
    fitted = Fitted(Parameters(**_PARAMETERS.arguments(model)), encoding, model["hidden_type"])
    fitted.log_partition = log_z and LogPartition(**_LOG_PARTITION.arguments(log_z))
    fitted.model.size  # noqa: B018 (checks the parameters)
    return fitted


def _training_of(record: Record) -> dict[str, Any]:
    return {
        "recipe": _RECIPE.of(record.recipe),
        **_CLOCK.of(record.clock),
        **_SEEN.of(record.seen),
        "unit_means": record.unit_means,
        "history": record.history,
        "trials": record.trials,
        "is_trial": record.is_trial,
    }


def _record_from(content: dict[str, Any]) -> Record:
    recipe = Recipe(**_RECIPE.arguments(content["recipe"]))
    if min(recipe.batch_size, recipe.k, recipe.n_chains) < 1:
        raise ValueError("the recipe has a size below 1")
    clock, seen = Clock(**_CLOCK.arguments(content)), Seen(**_SEEN.arguments(content))
    history = {name: list(values) for name, values in content["history"].items()}
    return Record(recipe, clock, seen, content["unit_means"], history, list(content["trials"]), content["is_trial"])


def _checkpoint_of(training: Training) -> dict[str, Any]:
    return {
        "parameters": training.learner.model.parameters,
        **_LEARNER.of(training.learner),
        **_STEP.of(training),
        **_AVERAGES.of(training.averages),
        **_SPARSITY.of(training.sparsity),
        "modes": _MODES.of(training.modes),
        "trajectory": training.trajectory and _TRAJECTORY.of(training.trajectory),
    }


def _training_from(content: dict[str, Any], record: Record, fitted: Fitted, key: int) -> Training:
    form, recipe = fitted.model, record.recipe
    learner = Learner(
        form.with_parameters(content["parameters"]),
        visible_offset=record.unit_means.copy(),
        **_LEARNER.arguments(content),
    )
    training = Training(
        recipe,
        key,
        learner,
        Seen(**vars(record.seen)),
        clock=Clock(**vars(record.clock)),
        averages=Averages(**_AVERAGES.arguments(content)),
        sparsity=Sparsity(**_SPARSITY.arguments(content)),
        modes=ModeState(**_MODES.arguments(content["modes"])),
        trajectory=content["trajectory"] and Trajectory(**_TRAJECTORY.arguments(content["trajectory"])),
        history={name: list(values) for name, values in record.history.items()},
        **_STEP.arguments(content),
    )
    # The kernels trust these shapes.
    _require_shapes(
        [*learner.model.parameters.values(), learner.chains, training.ladder],
        [
            *(array.shape for array in form.parameters.values()),
            (recipe.n_kept_chains, form.hidden.size),
            (recipe.rungs,),
        ],
    )
    if (axes := learner.damped_axes) is not None:
        _require_shapes([axes], [(min(len(axes), RANK), form.visible.size)])
    return training


def _require_shapes(arrays: Any, shapes: list[tuple[int, ...]]) -> None:
    if [array.shape for array in arrays] != shapes:
        raise ValueError(f"arrays of shapes {shapes} were expected")
