"""Checks the estimator's parameters, and makes a first recipe from them and the data's size."""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from boltzkit.compute.arrays import dense
from boltzkit.compute.checks import AUTO, COUNT, FLAG, NONE, NOT_NEGATIVE, POSITIVE, SHARE, Check, one_of, real, whole
from boltzkit.compute.product import PANEL, round_up
from boltzkit.rbm.data.rows import Rows
from boltzkit.rbm.parameters import RBMParameters
from boltzkit.rbm.train.recipe import DECAYS, UNLIMITED_EPOCHS, Recipe, Schedule
from boltzkit.rbm.units import UNIT_TYPES, Layer

METHODS = ("pcd", "cd", "gibbs", "tempering", "trajectory")
MOST_WEIGHTS = 1_000_000_000
_BATCH = 100
_CHAIN_LIFETIME = 200
_WHITENING, _ROWS_A_UNIT_TO_WHITEN = 0.5, 4
_L1_OVER_NOISE, _USUAL_SPREAD, _LEAST_ACTIVITY = 0.16, 0.25, 0.15
_CELLS_MEASURED, _LEAST_ROWS_MEASURED = 500_000, 100
_ADAM_RATE, _SGD_RATE, _SIGMA_RATE = 0.01, 0.2, 0.01
_MOST_UNBOUNDED_FACTOR = 0.4  # between continuous layers, faster steps outrun the bound on the weights
_FEW_WEIGHTS, _MANY_WEIGHTS = 4000, 300_000
_MOST_SPARSITY_GAIN = 500.0
_LONGEST_SCHEDULE = 10_000
_OF_THE_POLICY = ("whitening", "first_activity", "start", "time_share", "work_of_trials")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _schedule(check: Check) -> Check:
    def test(value: Any) -> bool:
        if callable(value) or check.accepts(value):
            return True
        return np.ndim(value) <= 1 and np.size(value) > 0 and all(map(check.accepts, np.ravel(value).tolist()))

    return Check(test, f"{check.words}, a list with one for each epoch, or a function of the epoch")


_CHECKS = {
    **dict.fromkeys(("n_components", "k", "n_chains", "batch_size", "n_iter"), AUTO | COUNT),
    **dict.fromkeys(("learning_rate", "sigma_learning_rate"), AUTO | _schedule(NOT_NEGATIVE)),
    **dict.fromkeys(("l1", "l1_squared", "sparsity_cost", "discriminative_weight"), AUTO | NOT_NEGATIVE),
    **dict.fromkeys(("centering", "fit_intercept", "learn_sigma", "whiten", "warm_start", "distributed"), FLAG),
    "n_temperatures": whole(2),
    "method": one_of("auto", *METHODS),
    "optimizer": one_of("auto", "sgd", "adam"),
    "learning_rate_decay": one_of("auto", *DECAYS),
    "momentum": _schedule(real(lambda x: 0 <= x < 1, "in [0, 1)")),
    "averaging": SHARE,
    "max_time": NONE | POSITIVE,
    "weight_decay": NOT_NEGATIVE,
    "sparsity_target": NONE | real(lambda x: 0 < x < 1, "between 0 and 1"),
    "min_sigma": POSITIVE,
    "early_stopping": one_of("auto", True, False),
}


def checked(parameters: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with each schedule as a number or a list."""
    settings = {"discriminative_weight": 0.0, **parameters}
    for name, value in parameters.items():
        if name in _CHECKS and value is not getattr(RBMParameters, name, ...):  # a default needs no check
            _CHECKS[name].require(name, value)
    if not (isinstance(settings["hidden"], str) and settings["hidden"] in UNIT_TYPES["hidden"]):
        one_of(*UNIT_TYPES["hidden"]).require("hidden", settings["hidden"])
    if settings["mask"] is not None:
        settings["mask"] = _checked_mask(settings["mask"], settings["n_components"])
        settings["n_components"] = len(settings["mask"])
    for name in ("learning_rate", "sigma_learning_rate", "momentum"):
        value = settings[name]
        if callable(value):
            epochs = _LONGEST_SCHEDULE if is_auto(settings["n_iter"]) else settings["n_iter"]
            value = [value(epoch) for epoch in range(epochs)]
            _CHECKS[name].require(name, value)
        settings[name] = value if is_auto(value) else np.asarray(value, float).tolist()
    if settings["sparsity_target"] is not None and settings["hidden"] != "bernoulli":
        raise ValueError(
            f'sparsity_target is a probability of being on, so it needs hidden="bernoulli", not {settings["hidden"]!r}.'
        )
    if settings["method"] == "cd" and not is_auto(settings["n_chains"]):
        raise ValueError('method="cd" starts one chain at each row of the batch, so n_chains must be "auto".')
    return settings


def _checked_mask(given: Any, n_components: Any) -> np.ndarray:
    mask = np.asarray(dense(given))
    if mask.ndim != 2 or not mask.size or not np.isin(mask, (0, 1)).all():
        raise ValueError("mask must be a matrix of booleans, with a row for each hidden unit.")
    if not is_auto(n_components) and n_components != len(mask):
        raise ValueError(f"mask must have a row for each of the {n_components} hidden units; it has {len(mask)}.")
    return mask.astype(bool)


def first_recipe(settings: dict[str, Any], visible: Layer, rows: Rows, n_rows: int, streaming: bool) -> Recipe:
    """Fill in each "auto" from the data, of which `rows` may be a sample. The policy may then change some."""

    def given(name: str, automatic: Any) -> Any:
        return automatic if is_auto(settings[name]) else settings[name]

    n_components = given("n_components", min(round_up(int(1.4 * visible.size), PANEL), 512))
    if visible.size * n_components > MOST_WEIGHTS:
        raise ValueError(
            f"{visible.size:,} visible by {n_components:,} hidden units is over the limit of {MOST_WEIGHTS:,} weights."
        )
    batch_size = given("batch_size", _BATCH)
    batch_size = batch_size if streaming else min(batch_size, n_rows)
    method = given("method", "pcd")
    # A rate means what it does in scikit-learn unless the user asks for Adam.
    optimizer = given("optimizer", "adam" if is_auto(settings["learning_rate"]) else "sgd")
    discriminative_weight = given("discriminative_weight", max(1.0, len(visible.first_units) / 10))
    is_adam, inertia = optimizer == "adam", 1 / (1 - _peak(settings["momentum"]))
    rate = _ADAM_RATE if is_adam else _SGD_RATE / inertia / math.sqrt(1 + discriminative_weight)
    rate *= _rate_factor(visible, settings["hidden"], n_components, batch_size, is_adam)
    # With few rows the weak axes are noise, which whitening would have the model learn first.
    trust = round(min(1.0, n_rows / visible.size / _ROWS_A_UNIT_TO_WHITEN) ** 2, 1)
    whitening = _WHITENING * trust if is_adam and not streaming and _may_whiten(settings) else 0.0
    spread, span = _spread_and_span(visible, rows) if is_adam and not streaming else (_USUAL_SPREAD, 1.0)
    rate *= (1 + trust) / span if whitening and visible.is_discrete else 1
    learning_rate = given("learning_rate", rate)
    bearable_gain = _MOST_SPARSITY_GAIN if is_adam else 1 / max(_peak(learning_rate) * inertia, 1 / _MOST_SPARSITY_GAIN)
    decay = "none" if isinstance(learning_rate, list) else "inverse_sqrt" if streaming else "linear"
    l1 = (
        float(f"{_L1_OVER_NOISE * spread * span / math.sqrt(max(n_rows, 400)):.2g}")
        if is_adam and not streaming
        else 0.0
    )
    is_textbook = not (is_auto(settings["method"]) or (is_auto(settings["learning_rate"]) and not streaming))
    return Recipe(
        n_components=n_components,
        method=method,
        **_sampler_settings(settings, method, batch_size),
        n_temperatures=settings["n_temperatures"],
        batch_size=batch_size,
        n_iter=UNLIMITED_EPOCHS if streaming else given("n_iter", UNLIMITED_EPOCHS),
        optimizer=optimizer,
        learning_rate=learning_rate,
        learning_rate_decay=given("learning_rate_decay", decay),
        momentum=settings["momentum"],
        averaging=settings["averaging"],
        centering=settings["centering"],
        weight_decay=settings["weight_decay"],
        l1=given("l1", l1),
        l1_squared=given("l1_squared", 0.0),
        whitening=whitening,
        first_activity=max(0.5 - math.sqrt(max(0.25 - spread**2, 0)), _LEAST_ACTIVITY),
        fit_intercept=settings["fit_intercept"],
        sparsity_target=settings["sparsity_target"],
        sparsity_cost=given("sparsity_cost", 4.0),
        most_sparsity_gain=max(1.0, bearable_gain) if is_auto(settings["sparsity_cost"]) else 1.0,
        learn_sigma=settings["learn_sigma"] and visible.is_scaled,
        sigma_learning_rate=given("sigma_learning_rate", _SIGMA_RATE / (1 if is_adam else inertia)),
        discriminative_weight=discriminative_weight,
        chain_lifetime=_CHAIN_LIFETIME if is_auto(settings["method"]) else 0,
        balancing=settings["fit_intercept"] and not is_textbook,  # it moves the biases
        max_time=None if streaming else settings["max_time"],
    )


def _spread_and_span(visible: Layer, rows: Rows) -> tuple[float, float]:
    """The typical deviation of a discrete unit, if it were a bit, and how far apart its values really are.

    The sampling noise that L1 is to remove grows with both. Hidden units start as uncertain as these bits.
    """
    spans = np.concatenate([np.full(block.size, np.ptp(block.values or [0])) for block in visible.blocks])
    if not spans.any():
        return _USUAL_SPREAD, 1.0
    units = rows.sample(max(_CELLS_MEASURED // rows.n_units, _LEAST_ROWS_MEASURED), 0).take(slice(None))
    variances = np.ma.masked_invalid(np.array(units[:, spans > 0], np.float32, order="C")).var(0).filled(0)
    # Rounded, lest the last digit of a sum decide the settings.
    spread = round(math.sqrt(np.mean(variances / spans[spans > 0] ** 2)), 2)
    return max(spread, 0.01), math.sqrt(np.mean(spans[spans > 0] ** 2))


def _may_whiten(settings: dict[str, Any]) -> bool:
    """Only the likelihood's gradient is whitened, which would move the optimum of a penalty or a mask."""
    has_penalty = any(settings[name] and not is_auto(settings[name]) for name in ("l1", "l1_squared", "weight_decay"))
    is_centred = settings["centering"] and settings["fit_intercept"]
    return is_auto(settings["learning_rate"]) and is_centred and settings["mask"] is None and not has_penalty


def _peak(schedule: Schedule) -> float:
    return max(schedule) if isinstance(schedule, list) else schedule


def _rate_factor(visible: Layer, hidden: str, n_hidden: int, batch_size: int, is_adam: bool) -> float:
    kind = UNIT_TYPES["hidden"][hidden]
    most = 1.0 if kind.values or visible.is_discrete else _MOST_UNBOUNDED_FACTOR
    factor = min(kind.rate_factor, most) * min(1.0, 2 * math.sqrt(batch_size / _BATCH))
    factor *= min(1.0, math.sqrt(_MANY_WEIGHTS / (visible.size * n_hidden)))
    if n_gaussian := visible.continuous.stop - visible.continuous.start:
        # Their weights must grow as σ shrinks, and the fewer they are, the farther each has to go.
        few = math.sqrt(_FEW_WEIGHTS / (n_gaussian * n_hidden))
        factor *= min(max(few, 1), 8) if is_adam else min(0.5, few / 5)
    return factor


def _sampler_settings(settings: dict[str, Any], method: str, batch_size: int) -> dict[str, Any]:
    """`k` and `n_chains` for a method."""
    automatic = {"cd": (10, batch_size), "gibbs": (100, 50), "tempering": (1, 48)}.get(method, (4, 100))
    return {
        name: value if is_auto(settings[name]) else settings[name]
        for name, value in zip(("k", "n_chains"), automatic, strict=True)
    }


def resumed_recipe(old: Recipe, fresh: Recipe, settings: dict[str, Any], streaming: bool) -> Recipe:
    """Earlier automatic choices stand, and all that the user gives is obeyed."""
    if streaming != old.is_endless:
        keeps_sampler = is_auto(settings["method"])
        old = replace(fresh, method=old.method, k=old.k, n_chains=old.n_chains) if keeps_sampler else fresh
    automatic = [field.name for field in fields(Recipe) if is_auto(settings.get(field.name, settings["method"]))]
    kept = {name: getattr(old, name) for name in (*automatic, *_OF_THE_POLICY)}
    if kept.get("method", fresh.method) != old.method:
        kept = {name: value for name, value in kept.items() if name not in ("k", "n_chains")}
    if not fresh.whitening:
        kept.pop("whitening", None)
    if old.optimizer != fresh.optimizer:
        kept = {name: value for name, value in kept.items() if "learning_rate" not in name and name != "optimizer"}
    recipe = replace(fresh, **kept)
    if recipe.n_iter == UNLIMITED_EPOCHS and not (streaming or recipe.max_time):
        raise ValueError("To carry on from this model, give n_iter, the total number of epochs, or max_time.")
    return replace(recipe, n_chains=recipe.batch_size) if recipe.method == "cd" else recipe
