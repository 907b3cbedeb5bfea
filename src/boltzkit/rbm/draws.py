"""Keys for an estimator's random draws, so that no two calls get the same."""

import os
import secrets
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boltzkit.compute.random import derive, root_key

_lock = threading.Lock()


@dataclass
class Draws:
    """Copies of a seeded model draw alike. Those of an unseeded one, loaded or in another process, do not."""

    key: int
    """Of the training run."""
    count: int = 0
    birthplace: int | None = field(default_factory=os.getpid)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "birthplace": None}

    def next_key(self, random_state: Any) -> int:
        with _lock:
            self.count = count = self.count + 1
        if random_state is None and self.birthplace != os.getpid():
            return secrets.randbits(63)
        return derive(root_key(random_state) if isinstance(random_state, int | np.integer) else self.key, "draw", count)
