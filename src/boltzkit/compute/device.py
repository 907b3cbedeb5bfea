"""Where array code runs: on NumPy, or on a PyTorch device. Only asking for the latter imports PyTorch."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from boltzkit.compute.arrays import Array


@dataclass(frozen=True)
class Device:
    torch_name: str | None = None
    """PyTorch's name for it; None for NumPy."""

    @property
    def is_numpy(self) -> bool:
        return self.torch_name is None

    def put(self, array: Any, dtype: Any = None) -> Array:
        """A NumPy array on this device, with a NumPy `dtype`. It may share memory with `array`."""
        if self.is_numpy:
            return np.asarray(array, dtype)
        import torch

        # PyTorch takes neither negative strides nor read-only memory.
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.torch_name)


def host(array: Array) -> np.ndarray:
    """An array of any device as a NumPy array."""
    return np.asarray(array.numpy(force=True) if hasattr(array, "is_cuda") else array)


def find_device(name: str) -> Device:
    """Read the `device` parameter."""
    if not isinstance(name, str) or not re.fullmatch(r"cpu|torch:cpu|cuda(:\d+)?", name):
        raise ValueError(f'device must be "cpu", "cuda", "cuda:N" or "torch:cpu"; got {name!r}.')
    if name == "cpu":
        return Device()
    try:
        import torch
    except ImportError:
        raise ImportError(f'device="{name}" needs PyTorch. In the boltzkit folder, run: pip install ".[gpu]"') from None
    if name.startswith("cuda") and int(name[5:] or 0) >= torch.cuda.device_count():
        raise ValueError(
            f'device="{name}" is not there: PyTorch {torch.__version__} sees {torch.cuda.device_count()} CUDA GPUs. '
            'Install the NVIDIA driver and a CUDA build of PyTorch, or use device="cpu".'
        )
    return Device(name.removeprefix("torch:"))
