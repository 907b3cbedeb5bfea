"""Checks of what the user passes to the estimator."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from boltzkit.compute.arrays import dense
from boltzkit.compute.checks import COUNT, NOT_NEGATIVE, SHARE, one_of, real
from boltzkit.compute.device import find_device
from boltzkit.compute.threads import count_threads
from boltzkit.nmf.objective import Settings

FLOATS = [np.float64, np.float32]
_BETAS = {"itakura-saito": 0, "kullback-leibler": 1, "frobenius": 2}
_CHECKS = {
    "n_components": one_of("auto", None) | COUNT,
    "beta_loss": one_of(*_BETAS) | real(lambda beta: -2 <= beta <= 4, "from -2 to 4"),
    "solver": one_of("accelerated", "mu"),
    "init": one_of(None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"),
    "n_init": COUNT,
    "tol": NOT_NEGATIVE,
    "max_iter": COUNT,
    "alpha_W": NOT_NEGATIVE,
    "alpha_H": one_of("same") | NOT_NEGATIVE,
    "l1_ratio": SHARE,
}


def read_parameters(model: Any) -> Settings:
    for name, check in _CHECKS.items():
        check.require(name, getattr(model, name))
    return Settings(
        beta=float(_BETAS.get(model.beta_loss, model.beta_loss)),
        is_accelerated=model.solver == "accelerated",
        alpha_W=float(model.alpha_W),
        alpha_H=float(model.alpha_W if model.alpha_H == "same" else model.alpha_H),
        l1_ratio=float(model.l1_ratio),
        tol=float(model.tol),
        max_iter=int(model.max_iter),
        device=find_device(model.device),
        threads=count_threads(model.n_jobs),
    )


def read_factor(values: Any, name: str, shape: tuple[int | None, int | None]) -> np.ndarray:
    factor = check_array(dense(values), dtype=FLOATS, input_name=name)
    wanted = tuple(size or found for size, found in zip(shape, factor.shape, strict=True))
    if factor.shape != wanted:
        raise ValueError(f"{name} must have shape {wanted}; got {factor.shape}.")
    if factor.min() < 0 or not factor.any():
        raise ValueError(f"{name} must be non-negative and not all zero; its least value is {factor.min():g}.")
    return np.asarray(factor)
