"""The temperature ladder of parallel tempering."""

import numpy as np


def first_ladder(rungs: int) -> np.ndarray:
    return np.linspace(0, 1, rungs) if rungs > 1 else np.ones(1)


def rejection_rates(swaps: np.ndarray, rungs: int, sweeps: int) -> np.ndarray:
    """For each pair of neighbours, from a run's `swaps`. A pair gets an offer every second sweep."""
    return np.asarray(np.clip(1 - swaps.reshape(-1, rungs).mean(0)[:-1] / (sweeps / 2), 1e-3, 1))


def respaced(ladder: np.ndarray, rejections: np.ndarray, rungs: int | None = None) -> np.ndarray:
    """The ladder on which every pair would refuse equally often (Syed and others, 2022)."""
    barrier = np.cumsum([0, *rejections])
    return np.asarray(np.interp(np.linspace(0, barrier[-1], rungs or len(ladder)), barrier, ladder))
