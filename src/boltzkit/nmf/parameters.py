"""Checks of what the user passes to the estimator."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from boltzkit.compute.arrays import dense
from boltzkit.compute.checks import AUTO, COUNT, FLAG, NOT_NEGATIVE, SHARE, one_of, real
from boltzkit.compute.device import find_device
from boltzkit.compute.threads import count_threads
from boltzkit.nmf.losses import BETAS, FROBENIUS, Loss, beta_of, named
from boltzkit.nmf.objective import Settings

FLOATS = [np.float64, np.float32]
_LOSS = one_of(*BETAS) | real(lambda beta: -2 <= beta <= 4, "from -2 to 4")
_CHECKS = {
    "n_components": one_of("auto", None) | COUNT,
    "beta_loss": AUTO | _LOSS,
    "solver": one_of("accelerated", "mu", "cd"),
    "init": one_of(None, "random", "nndsvd", "nndsvda", "nndsvdar", "custom"),
    "n_init": COUNT,
    "tol": NOT_NEGATIVE,
    "max_iter": COUNT,
    "alpha_W": NOT_NEGATIVE,
    "alpha_H": one_of("same") | NOT_NEGATIVE,
    "l1_ratio": SHARE,
    "shuffle": FLAG,
}


def asked_loss(model: Any) -> Loss | None:
    """Check the parameters, and give the loss that they name. None leaves it to the data."""
    for name, check in _CHECKS.items():
        check.require(name, getattr(model, name))
    if model.beta_loss == "auto":
        return FROBENIUS if model.solver == "cd" else None
    if model.solver == "cd" and named(model.beta_loss) != FROBENIUS:
        raise ValueError(
            f'solver="cd" minimises only the Frobenius loss. For beta_loss={model.beta_loss!r}, leave solver out.'
        )
    return named(model.beta_loss)


def read_loss(loss: Any) -> Loss:
    _LOSS.require("beta_loss_", loss)
    return named(loss)


def read_settings(model: Any, loss: Loss) -> Settings:
    """From parameters that `asked_loss` has checked."""
    return Settings(
        beta=beta_of(loss),
        is_accelerated=model.solver != "mu",
        alpha_W=float(model.alpha_W),
        alpha_H=float(model.alpha_W if model.alpha_H == "same" else model.alpha_H),
        l1_ratio=float(model.l1_ratio),
        tol=float(model.tol),
        max_iter=int(model.max_iter),
        device=find_device(model.device),
        threads=count_threads(model.n_jobs),
    )


def masked_as_nan(values: Any) -> Any:
    if not np.ma.is_masked(values):
        return values
    return np.where(values.mask, np.nan, values.data)


def read_factor(values: Any, name: str, shape: tuple[int | None, int | None]) -> np.ndarray:
    factor = check_array(masked_as_nan(dense(values)), dtype=FLOATS, input_name=name)
    wanted = tuple(size or found for size, found in zip(shape, factor.shape, strict=True))
    if factor.shape != wanted:
        raise ValueError(f"{name} must have shape {wanted}; got {factor.shape}.")
    if factor.min() < 0 or not factor.any():
        raise ValueError(f"{name} must be non-negative and not all zero; its least value is {factor.min():g}.")
    return np.asarray(factor)
