"""Holds PyTorch's CPU tensors to the rules of a GPU and of its graphs."""

import threading

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten
NEEDS_THE_HOST = {aten._local_scalar_dense.default, aten.nonzero.default, aten.is_nonzero.default}
TAKES_HOST_ARRAYS = {"asarray", "as_tensor", "tensor", "__getitem__"}
MOST_EIGH_BATCH = 2**14


class AsOnAGpu(TorchFunctionMode):
    """Refuses what works only because a CPU tensor shares the host's memory and libraries."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        leaves = tree_leaves((arguments, options))
        assert name != "__array__", "NumPy was handed a tensor"
        assert name != "numpy" or options.get("force"), "a tensor was read without a copy to the host"
        assert name in TAKES_HOST_ARRAYS or not any(isinstance(x, np.ndarray) and x.ndim for x in leaves), name
        assert "matmul" not in name or all(x.is_floating_point() for x in leaves), "a product of integers"
        assert name != "linalg_eigh" or arguments[0][..., 0, 0].numel() <= MOST_EIGH_BATCH, "too many for cuSOLVER"
        result = function(*arguments, **options)
        return result.copy() if name == "numpy" else result


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it runs one step's operations again on the same tensors, with no Python between them."""

    def __init__(self, step):
        super().__init__()
        self.step, self.operations = step, []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation not in NEEDS_THE_HOST
        assert operation is not aten.lift_fresh.default or arguments[0].ndim == 0, "an array came from the host"
        result = operation(*arguments, **options or {})
        if torch.Tag.inplace_view not in operation.tags:
            self.operations.append((operation, arguments, options or {}, result))
        return result

    def replay(self):
        if not self.operations:
            with self:
                return self.step()
        for operation, arguments, options, result in self.operations:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*arguments, **options)), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new.reshape(old.shape))


class TapeRecorder:
    def __init__(self):
        self.lock, self.steps = threading.RLock(), []

    def run_and_record(self, step, random):
        step()
        self.steps.append(step.__qualname__)
        return Tape(step)
