"""Recordings, as float32 samples of shape (frames, channels)."""

import math
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import resample_poly

from boltzkit.storage import PathLike, replacing

MOST_SAMPLES = 10**9
"""Over three hours of stereo at 44.1 kHz, and about what a WAV file of floats can hold."""


class Recording(NamedTuple):
    samples: np.ndarray
    rate: int

    def at_rate(self, rate: int) -> "Recording":
        if rate == self.rate:
            return self
        _require_room(len(self.samples) * self.samples.shape[1] * rate // self.rate, f"At {rate} Hz, a recording")
        common = math.gcd(rate, self.rate)
        return Recording(resample_poly(self.samples, rate // common, self.rate // common), rate)


def read_audio(path: PathLike) -> Recording:
    """Read any format that libsndfile knows, such as WAV, FLAC, Ogg and MP3."""
    open(path, "rb").close()  # for Python's own errors about missing files and folders
    try:
        with soundfile.SoundFile(path) as file:
            _require_room(file.frames * file.channels, str(path))
            samples, rate = file.read(dtype="float32", always_2d=True), file.samplerate
    except (soundfile.SoundFileError, TypeError) as error:
        reason = getattr(error, "error_string", "It has no header.")
        raise ValueError(f"Cannot read {path} as sound. {reason} WAV, FLAC, Ogg and MP3 all work.") from None
    if not samples.size:
        raise ValueError(f"{path} has no samples.")
    if not np.isfinite(samples).all():
        raise ValueError(f"{path} has samples that are NaN or infinite.")
    return Recording(samples, rate)


def write_audio(path: PathLike, recording: Recording) -> None:
    """Write a WAV file of floats, which neither clips nor rounds."""
    with replacing(path) as draft:
        try:
            soundfile.write(draft, recording.samples, recording.rate, subtype="FLOAT", format="WAV")
        except soundfile.SoundFileError as error:
            raise OSError(f"Cannot write {path}. {getattr(error, 'error_string', error)}") from None


def _require_room(samples: int, name: str) -> None:
    if samples > MOST_SAMPLES:
        raise ValueError(f"{name} has {samples:,} samples, and the limit is {MOST_SAMPLES:,}. Cut it into parts.")
