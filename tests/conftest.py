import os
from importlib import import_module
from importlib.util import find_spec

# The tests run side by side, where PyTorch's threads would spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Without a GPU, Triton's interpreter runs the GPU kernels on CPU tensors. It is chosen when they are defined.
if find_spec("triton") and find_spec("torch") and not import_module("torch").cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
