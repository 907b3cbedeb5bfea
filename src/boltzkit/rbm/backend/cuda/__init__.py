"""Triton kernels for the sweeps and updates of a GPU. Array code serves where they cannot be compiled."""

import functools
import importlib
from types import ModuleType

from boltzkit.compute.arrays import warn_of_no_compiler
from boltzkit.compute.device import Device


@functools.cache
def kernels_for(device: Device) -> ModuleType | None:
    try:
        engine = importlib.import_module("boltzkit.rbm.backend.cuda.engine")
        engine.try_out(device)
    except Exception as error:  # each of the compiler's parts has errors of its own
        warn_of_no_compiler(error)
        return None
    return engine
