"""Loops over array code that a GPU records once, as a CUDA graph, and then replays without Python.

A step must therefore keep its state in arrays that it changes in place, take whatever varies from
arrays too, and never read a value back to the host.
"""

from collections.abc import Callable
from typing import Any

from boltzkit.compute.arrays import Array
from boltzkit.compute.device import Device
from boltzkit.compute.random import Random, derive

_STEPS_WORTH_A_GRAPH = 8


class TorchRandom(Random):
    """Draws made on a PyTorch device."""

    def __init__(self, device: Device, *names: int | str | bytes) -> None:
        import torch

        self.generator = torch.Generator(device.torch_name).manual_seed(derive(*names))

    def uniform(self, model: Array) -> Array:
        return model.new_empty(model.shape).uniform_(2**-25, 1 - 2**-23, generator=self.generator)

    def normal(self, model: Array) -> Array:
        return model.new_empty(model.shape).normal_(generator=self.generator)


def random_on(device: Device, *names: int | str | bytes) -> Random:
    return Random(*names) if device.is_numpy else TorchRandom(device, *names)


def repeat(step: Callable[[], None], count: int, random: Random) -> None:
    """Call `step`, whose draws come from `random`, `count` times."""
    if isinstance(random, TorchRandom) and random.generator.device.type == "cuda" and count >= _STEPS_WORTH_A_GRAPH:
        _replay_as_graph(step, count, random.generator)
    else:
        for _ in range(count):
            step()


def _replay_as_graph(step: Callable[[], None], count: int, generator: Any) -> None:
    import torch

    with torch.cuda.device(generator.device):
        graph, side, main = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.current_stream()
        graph.register_generator_state(generator)  # or every replay would draw the same numbers
        side.wait_stream(main)
        with torch.cuda.stream(side):
            step()  # sets up cuBLAS and compiles the fused functions, which a recording must not do
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            step()  # recorded, not run
        main.wait_stream(side)
        for _ in range(count - 1):
            graph.replay()
        main.synchronize()  # the graph's memory is freed on return
