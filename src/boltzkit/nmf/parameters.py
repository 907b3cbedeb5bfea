"""Checks of what the user passes to the estimator."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from boltzkit.compute.device import find_device
from boltzkit.compute.threads import count_threads
from boltzkit.nmf.objective import Settings

FLOATS = [np.float64, np.float32]
_BETAS = {"itakura-saito": 0, "kullback-leibler": 1, "frobenius": 2}
_COUNT = (Integral, 1, 2**31, "a whole number from 1 up")
_SIZE = (Real, 0, 1e300, "a number from 0 up")
_NO_NUMBER = ((), 0, 0, "")
_ALLOWED: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "n_components": (_COUNT, ("auto", None)),
    "beta_loss": ((Real, -2, 4, "a number from -2 to 4"), tuple(_BETAS)),
    "solver": (_NO_NUMBER, ("accelerated", "mu")),
    "init": (_NO_NUMBER, (None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom")),
    "n_init": (_COUNT, ()),
    "tol": (_SIZE, ()),
    "max_iter": (_COUNT, ()),
    "alpha_W": (_SIZE, ()),
    "alpha_H": (_SIZE, ("same",)),
    "l1_ratio": ((Real, 0, 1, "a number from 0 to 1"), ()),
    "n_jobs": ((Integral, -(2**31), 2**31, "a whole number"), (None,)),
}


def read_parameters(model: Any) -> Settings:
    for name, ((kind, low, high, words), choices) in _ALLOWED.items():
        value = getattr(model, name)
        if not (
            low <= value <= high if isinstance(value, kind) else isinstance(value, str | None) and value in choices
        ):
            raise ValueError(
                f"{name} must be {' or '.join(filter(None, [words, *map(repr, choices)]))}; got {value!r}."
            )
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
    factor = check_array(values.toarray() if sparse.issparse(values) else values, dtype=FLOATS, input_name=name)
    wanted = tuple(size or found for size, found in zip(shape, factor.shape, strict=True))
    if factor.shape != wanted:
        raise ValueError(f"{name} must have shape {wanted}; got {factor.shape}.")
    if factor.min() < 0 or not factor.any():
        raise ValueError(f"{name} must be non-negative and not all zero; its least value is {factor.min():g}.")
    return np.asarray(factor)
