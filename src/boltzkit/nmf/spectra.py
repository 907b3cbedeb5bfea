"""Short-time Fourier transforms, a block of frames at a time: a recording's whole transform is never held.

SciPy's ShortTimeFFT gives the same powers, but would double the time of a separation: see `stft` in benchmarks/nmf.py.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, signal

OVERLAP = 4
"""Frames that cover each sample."""

_SQUARED_WINDOWS = 1.5  # the sum of that many squared Hann windows
_BLOCK = 2**19  # samples of frames at once
_WINDOW_SECONDS = 0.08


def usual_window(rate: int) -> int:
    """The power of two nearest to 80 ms."""
    return int(2 ** max(4, round(math.log2(rate * _WINDOW_SECONDS))))


def power_spectrogram(samples: np.ndarray, window: int) -> np.ndarray:
    """Of shape (frames, frequencies), summed over channels, for samples scaled to a peak of 1."""
    power = np.empty((_count_frames(samples, window), window // 2 + 1), np.float32)
    for frames, spectra in _blocks(samples, window, _peak(samples)):
        power[frames] = (spectra.real**2 + spectra.imag**2).sum(axis=1)
    return power


def filtered(samples: np.ndarray, window: int, gains: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Multiply every channel's transform by `gains(frames)`, and transform back."""
    hop, channels, peak = window // OVERLAP, samples.shape[1], _peak(samples)
    hops = np.zeros((_count_frames(samples, window) + OVERLAP - 1, hop, channels), np.float32)
    taper = _hann(window) * np.float32(peak / _SQUARED_WINDOWS)
    for frames, spectra in _blocks(samples, window, peak):
        pieces = fft.irfft(spectra * gains(frames)[:, None], window) * taper
        for shift, piece in enumerate(np.split(pieces.transpose(0, 2, 1), OVERLAP, axis=1)):
            hops[frames.start + shift : frames.stop + shift] += piece
    return hops[OVERLAP - 1 :].reshape(-1, channels)[: len(samples)]


def _peak(samples: np.ndarray) -> float:
    return float(max(samples.max(), -samples.min())) or 1.0


def _hann(window: int) -> np.ndarray:
    return np.asarray(signal.get_window("hann", window), np.float32)


def _count_frames(samples: np.ndarray, window: int) -> int:
    return -(-len(samples) // (window // OVERLAP)) + OVERLAP - 1


def _blocks(samples: np.ndarray, window: int, peak: float) -> Iterator[tuple[slice, np.ndarray]]:
    """Spectra of shape (frames, channels, frequencies). Frame i ends with the recording's hop i."""
    hop, total, taper = window // OVERLAP, _count_frames(samples, window), _hann(window)
    step = max(1, _BLOCK // (window * samples.shape[1]))
    for first in range(0, total, step):
        frames = slice(first, min(first + step, total))
        start, stop = (first + 1) * hop - window, frames.stop * hop
        inside = samples[max(start, 0) : stop] / np.float32(peak)
        before = max(-start, 0)
        padded = np.pad(inside, ((before, stop - start - before - len(inside)), (0, 0)))
        yield frames, fft.rfft(sliding_window_view(padded, window, axis=0)[::hop] * taper)
