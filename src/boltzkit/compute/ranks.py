"""The processes of a `torch.distributed` job. Every one of them must make the same calls in the same order."""

import atexit
import os
import time
from dataclasses import dataclass

import numpy as np

from boltzkit.compute.arrays import Array
from boltzkit.compute.device import Device, assign, find_device


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    device: Device = Device()  # noqa: RUF009 (it is frozen)

    def add_up(self, array: Array) -> None:
        """Replace a contiguous array, of the host or the device, by its sum over all ranks."""
        import torch.distributed

        # A program's own group may serve only the host, or only GPUs. The host notices a lost process sooner.
        served = {pair.partition(":")[0] for pair in torch.distributed.get_backend_config().split(",")}
        tensor = torch.as_tensor(array)
        if tensor.device.type not in served:
            tensor = (
                tensor.cpu()
                if tensor.is_cuda
                else tensor.to((self.device if self.device.is_cuda else find_device("cuda")).torch_name)
            )
        try:
            torch.distributed.all_reduce(tensor)
        except RuntimeError as error:
            raise ConnectionError(f"Another process of the job has stopped or cannot be reached ({error}).") from None
        assign(array, tensor)

    def average(self, array: Array) -> None:
        self.add_up(array)
        array *= 1 / self.size

    def share(self, count: int, unit: int = 1) -> slice:
        """This rank's part of `count` rows, in whole runs of `unit`."""
        return slice(*(count // unit * rank // self.size * unit for rank in (self.rank, self.rank + 1)))

    def gather(self, part: np.ndarray, count: int, unit: int = 1) -> np.ndarray:
        """All `count` rows, from each rank's share."""
        whole = np.zeros((count, *part.shape[1:]), part.dtype)
        whole[self.share(count, unit)] = part
        self.add_up(whole)
        return whole

    def first(self, number: float) -> float:
        """The first rank's value of a number."""
        if self.size == 1:
            return number
        self.add_up(values := np.array([number * (self.rank == 0)]))
        return values.item()

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return flag
        self.add_up(values := np.array([int(flag)]))
        return bool(values[0])

    def now(self) -> float:
        """One clock for all, so that they decide alike."""
        return self.first(time.perf_counter())


def launched_with_others() -> bool:
    """Whether `torchrun` started this process as one of several."""
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def join(device: Device) -> Ranks:
    """Use the program's process group, or start one from the variables that `torchrun` sets."""
    try:
        import torch.distributed as group
    except ImportError:
        raise ImportError('distributed=True needs PyTorch. In the boltzkit folder, run: pip install ".[gpu]"') from None
    if not group.is_initialized():
        if not launched_with_others():
            return Ranks(device=device)
        group.init_process_group("cpu:gloo,cuda:nccl" if device.is_cuda and group.is_nccl_available() else "gloo")
        atexit.register(lambda: group.is_initialized() and group.destroy_process_group())
    return Ranks(group.get_rank(), group.get_world_size(), device)
