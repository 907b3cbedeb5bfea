"""Recordings, as float32 samples of shape (frames, channels)."""

import math
from typing import NamedTuple

import numpy as np
import soundfile
from scipy.signal import resample_poly

from boltzkit.storage import PathLike, replacing

MOST_SAMPLES = 10**9
"""Over three hours of stereo at 44.1 kHz, and about what a WAV file of floats can hold."""
_BLOCK_FRAMES = 2**16
_UNKNOWN_LENGTH = 2**63 - 1


class _Stream(soundfile.SoundFile):
    """soundfile seeks after each read if it can, which fails at the end of a FLAC file of unknown length."""

    def seekable(self) -> bool:
        return False


class Recording(NamedTuple):
    samples: np.ndarray
    rate: int

    def at_rate(self, rate: int) -> Recording:
        if rate == self.rate:
            return self
        _require_room(len(self.samples) * self.samples.shape[1] * rate // self.rate, f"At {rate} Hz, a recording")
        common = math.gcd(rate, self.rate)
        return Recording(resample_poly(self.samples, rate // common, self.rate // common), rate)


def read_audio(path: PathLike) -> Recording:
    """Read any format that libsndfile knows, such as WAV, FLAC, Ogg and MP3."""
    open(path, "rb").close()  # for Python's own errors about missing files and folders
    try:
        with _Stream(path) as file:
            samples, rate = _read_samples(file, str(path)), file.samplerate
    except (soundfile.SoundFileError, TypeError) as error:
        reason = getattr(error, "error_string", "It has no header.")
        raise ValueError(f"Cannot read {path} as sound. {reason} WAV, FLAC, Ogg and MP3 all work.") from None
    if not samples.size:
        raise ValueError(f"{path} has no samples.")
    if not np.isfinite(samples).all():
        raise ValueError(f"{path} has samples that are NaN or infinite.")
    return Recording(samples, rate)


def _read_samples(file: _Stream, name: str) -> np.ndarray:
    if file.frames != _UNKNOWN_LENGTH:
        _require_room(file.frames * file.channels, name)
        return np.asarray(file.read(file.frames, "float32", always_2d=True))
    blocks: list[np.ndarray] = []  # an encoder that writes to a pipe cannot go back to note the length
    while not blocks or len(blocks[-1]) == _BLOCK_FRAMES:
        _require_room(len(blocks) * _BLOCK_FRAMES * file.channels, f"The start of {name}")
        blocks.append(file.read(_BLOCK_FRAMES, "float32", always_2d=True))
    return np.concatenate(blocks)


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
