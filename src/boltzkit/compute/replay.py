"""Steps of array code that a GPU records once, as a CUDA graph, and then replays without Python.

A step must therefore keep its state in arrays that it changes in place, take whatever varies from
arrays too, and never read a value back to the host.
"""

import gc
import threading
from collections.abc import Callable
from typing import Any

from boltzkit.compute.arrays import Array
from boltzkit.compute.device import Device
from boltzkit.compute.random import Random, derive

_STEPS_WORTH_A_GRAPH = 4


class TorchRandom(Random):
    """Draws made on a PyTorch device."""

    def __init__(self, device: Device, *names: int | str | bytes) -> None:
        import torch

        self.generator = torch.Generator(device.torch_name)
        self.restart(*names)

    def restart(self, *names: int | str | bytes) -> None:
        self.generator.manual_seed(derive(*names))

    def uniform(self, model: Array) -> Array:
        return model.new_empty(model.shape).uniform_(2**-25, 1 - 2**-23, generator=self.generator)

    def normal(self, model: Array) -> Array:
        return model.new_empty(model.shape).normal_(generator=self.generator)


def random_on(device: Device, *names: int | str | bytes) -> Random:
    return Random(*names) if device.is_numpy else TorchRandom(device, *names)


class Replay:
    """Repeats one step, whose draws come from `random`. The recording lasts as long as this object."""

    def __init__(self, device: Device, random: Random) -> None:
        self.recorder, self.random = recorder_of(device), random
        self.graph: Any = None
        self.n_steps = 0

    def repeat(self, step: Callable[[], None], count: int) -> None:
        """`step` is not kept: a cycle of references would leave the graph to the garbage collector."""
        self.n_steps += count
        if self.recorder is None or self.n_steps < _STEPS_WORTH_A_GRAPH:
            for _ in range(count):
                step()
            return
        with self.recorder.lock:
            if self.graph is None and count:
                self.graph, count = self.recorder.run_and_record(step, self.random), count - 1
            for _ in range(count):
                self.graph.replay()


class _Recorder:
    """A GPU's graphs share one pool for their temporary arrays, so they are launched in turn, on one stream."""

    lock = threading.RLock()  # PyTorch allows one recording at a time in a process

    def __init__(self, device: Device) -> None:
        import torch

        self.stream = torch.cuda.Stream(device.torch_name)
        self.latest: Any = None  # keeps the pool open; a new one would cost more than the recording

    def run_and_record(self, step: Callable[[], None], random: Any) -> Any:
        """`torch.cuda.graph` would also wait for the whole GPU and empty PyTorch's cache."""
        import torch

        graph, main, collects = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self.stream.device), gc.isenabled()
        self.stream.wait_stream(main)
        with torch.cuda.device(self.stream.device), torch.cuda.stream(self.stream):
            step()  # sets up cuBLAS and compiles kernels, which a recording must not do
            if torch.__version__ < "2.14":  # later versions find the generator themselves
                graph.register_generator_state(random.generator)
            gc.disable()  # freeing another graph would spoil the recording
            graph.capture_begin(self.latest and self.latest.pool(), capture_error_mode="thread_local")
            try:
                step()
            finally:
                if collects:
                    gc.enable()
                graph.capture_end()
        main.wait_stream(self.stream)
        self.latest = graph
        return graph


_recorders: dict[Device, _Recorder] = {}


def recorder_of(device: Device) -> _Recorder | None:
    if not device.is_cuda:
        return None
    with _Recorder.lock:
        return _recorders.get(device) or _recorders.setdefault(device, _Recorder(device))
