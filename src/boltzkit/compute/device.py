"""Where array code runs: on NumPy, or on a PyTorch device. Only asking for the latter imports PyTorch."""

import os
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

    @property
    def is_cuda(self) -> bool:
        return str(self.torch_name).startswith("cuda")

    def put(self, array: Any, dtype: Any = None) -> Array:
        """A NumPy array on this device, with a NumPy `dtype`. It may share memory with `array`."""
        if self.is_numpy:
            return np.asarray(array, dtype)
        return _tensor(array, dtype).to(self.torch_name)

    def copy(self, array: Any, dtype: Any = None) -> Array:
        """`put`, into memory of its own."""
        return np.array(array, dtype) if self.is_numpy else _tensor(array, dtype).to(self.torch_name, copy=True)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.zeros(shape, dtype) if self.is_numpy else self.put(np.zeros(0, dtype)).new_zeros(shape)


def _tensor(array: Any, dtype: Any = None) -> Array:
    import torch

    # PyTorch takes neither read-only memory nor negative strides, which a contiguous axis of length 1 can have.
    array = np.require(array, dtype, ["C", "W"])
    return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)


def assign(target: Array, source: Array) -> None:
    """target[...] = source, between any two devices."""
    if not isinstance(target, np.ndarray):
        target.copy_(source if hasattr(source, "is_cuda") else _tensor(source))
    elif hasattr(source, "is_cuda") and target.flags.c_contiguous:
        _tensor(target).copy_(source)
    else:
        target[...] = host(source)


def host(array: Array) -> np.ndarray:
    """An array of any device as a NumPy array."""
    return np.asarray(array.numpy(force=True) if hasattr(array, "is_cuda") else array)


def find_device(name: str) -> Device:
    """Read the `device` parameter. A bare "cuda" gets its number here, since each thread has its own current GPU."""
    if not isinstance(name, str) or not re.fullmatch(r"cpu|torch:cpu|cuda(:\d+)?", name):
        raise ValueError(f'device must be "cpu", "cuda", "cuda:N" or "torch:cpu"; got {name!r}.')
    if name == "cpu":
        return Device()
    try:
        import torch
    except ImportError:
        raise ImportError(f'device="{name}" needs PyTorch. In the boltzkit folder, run: pip install ".[gpu]"') from None
    count = torch.cuda.device_count()
    if name == "cuda" and count:
        # Under torchrun, unless the program has chosen, or the launcher shows each process one GPU.
        name += f":{torch.cuda.current_device() or int(os.environ.get('LOCAL_RANK', 0)) % count}"
    if name.startswith("cuda") and int(name[5:] or 0) >= count:
        raise ValueError(
            f'device="{name}" is not there: PyTorch {torch.__version__} sees {count} CUDA GPUs. '
            'Install the NVIDIA driver and a CUDA build of PyTorch, or use device="cpu".'
        )
    return Device(name.removeprefix("torch:"))
