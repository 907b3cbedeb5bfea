"""Splits a recording into sources: factorise its power spectrogram, then apply Wiener filters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from boltzkit.nmf.estimator import NMF
from boltzkit.nmf.losses import ITAKURA_SAITO
from boltzkit.nmf.spectra import OVERLAP, filtered, power_spectrogram, usual_window

# Itakura-Saito weighs every cell alike. Without a floor, it spends its components on inaudible ones.
_FLOOR = 1e-6
_LONGEST_WINDOW = 2**20


@dataclass(frozen=True)
class Separation:
    """A factorised recording. Its sources sum to the recording."""

    samples: np.ndarray
    window: int
    activations: np.ndarray
    """Of shape (frames, components); a frame starts every `window / 4` samples."""
    spectra: np.ndarray
    """Of shape (components, frequencies)."""
    groups: list[slice]
    """Each source's components."""

    def source(self, index: int) -> np.ndarray:
        """One source, shaped like the recording."""
        group, tiny = self.groups[index], np.finfo(np.float64).tiny
        spectra = self.spectra.astype(np.float64)

        def share(frames: slice) -> np.ndarray:
            active = self.activations[frames]
            part, whole = active[:, group] @ spectra[group], active @ spectra
            return np.asarray((part + tiny) / (whole + tiny * len(self.groups)), np.float32)

        return filtered(_channels(self.samples), self.window, share).reshape(self.samples.shape)

    def centres(self) -> np.ndarray:
        """The sample in the middle of each frame."""
        return np.arange(1, len(self.activations) + 1) * (self.window // OVERLAP) - self.window // 2

    def shares(self) -> np.ndarray:
        """Each source's part of the model's power."""
        power = self.activations.sum(axis=0, dtype=np.float64) * self.spectra.sum(axis=1)
        return np.asarray(np.array([power[group].sum() for group in self.groups]) / (power.sum() or 1))


def separate(
    samples: Any,
    rate: int,
    n_components: int = 8,
    *,
    examples: Sequence[Any] = (),
    window: int | None = None,
    **parameters: Any,
) -> Separation:
    """Split a recording into components, loudest first, or into sources like the given examples.

    Parameters
    ----------
    samples : array of shape (frames,) or (frames, channels)
    rate : int
        Samples a second.
    n_components : int
        Components in all or, with examples, for each source.
    examples : sequence of arrays
        A recording of each source alone, at the same rate. With only one, a second source takes the rest.
    window : int, optional
        Samples in a frame, a multiple of 4; about 80 ms by default.
    **parameters
        For `NMF`. The loss is Itakura-Saito unless they name another.
    """
    samples, window = np.asarray(samples, np.float32), usual_window(rate) if window is None else window
    if window % OVERLAP or not 4 * OVERLAP <= window <= _LONGEST_WINDOW:
        raise ValueError(f"The window must be a multiple of {OVERLAP} from 16 to {_LONGEST_WINDOW}; got {window}.")
    if not 1 <= n_components <= window // 2 + 1:
        raise ValueError(f"There can be 1 to {window // 2 + 1} components, one a frequency; got {n_components}.")
    if parameters.get("beta_loss", "auto") == "auto" and parameters.get("solver") != "cd":
        parameters["beta_loss"] = ITAKURA_SAITO
    if len(examples):
        fixed = np.concatenate([_learn(example, window, n_components, parameters) for example in examples])
        rank, size = n_components * max(2, len(examples)), n_components
    else:
        fixed, rank, size = None, n_components, 1
    model = NMF(rank, fixed_components=fixed, **parameters)
    activations = model.fit_transform(_floored_power(samples, window))
    order = np.arange(rank) if len(examples) else np.argsort(-activations.sum(0) * model.components_.sum(1))
    groups = [slice(start, start + size) for start in range(0, rank, size)]
    return Separation(samples, window, activations[:, order], model.components_[order], groups)


def _learn(example: Any, window: int, rank: int, parameters: dict[str, Any]) -> np.ndarray:
    if not np.any(example):
        raise ValueError("An example is silent, so there is nothing to learn from it.")
    spectra = NMF(rank, **parameters).fit(_floored_power(np.asarray(example, np.float32), window)).components_
    return np.asarray(spectra / np.maximum(spectra.mean(axis=1, keepdims=True), 1e-30))


def _floored_power(samples: np.ndarray, window: int) -> np.ndarray:
    power = power_spectrogram(_channels(samples), window)
    power += _FLOOR * power.mean()
    return power


def _channels(samples: np.ndarray) -> np.ndarray:
    if samples.ndim not in (1, 2) or not samples.size or not np.isfinite(samples).all():
        raise ValueError(
            f"A recording is finite numbers of shape (frames,) or (frames, channels); got {samples.shape}."
        )
    return samples.reshape(len(samples), -1)
