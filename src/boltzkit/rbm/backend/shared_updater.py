"""Updates shared between the processes of a job: each has its part of every batch, and of the chains."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boltzkit.compute.random import derive
from boltzkit.compute.ranks import Ranks
from boltzkit.rbm.backend.update import Learner, Rule, Run, Updater


class SharedUpdater:
    """The learner keeps all the chains between runs, so that any number of processes can resume."""

    def __init__(
        self, learner: Learner, rule: Rule, rungs: int, ranks: Ranks, make: Callable[[Learner, Rule], Updater]
    ) -> None:
        if 0 < len(learner.chains) < ranks.size * rungs:
            raise ValueError(f"n_chains must be at least the number of processes, {ranks.size}.")
        self.learner, self.rungs, self.ranks = learner, rungs, ranks
        self.own_chains = ranks.share(len(learner.chains), rungs)
        self.own = replace(learner, chains=learner.chains[self.own_chains].copy())
        self.inner = make(self.own, rule._replace(batch_size=math.ceil(rule.batch_size / ranks.size)))
        vars(learner).update({**vars(self.own), "chains": learner.chains})  # the kernels move the arrays

    def begin(self) -> None:
        self.own.chains[...] = self.learner.chains[self.own_chains]
        self.inner.begin()

    def run(self, run: Run) -> None:
        self.inner.run(run._replace(key=derive(run.key, self.ranks.rank)))

    def end(self) -> np.ndarray:
        swaps, chains = self.inner.end(), self.learner.chains
        if len(chains):
            chains[...] = self.ranks.gather(self.own.chains, len(chains), self.rungs)
        return self.ranks.gather(swaps, len(chains), self.rungs) if self.rungs > 1 else swaps


def own_rows(order: np.ndarray, starts: np.ndarray, ranks: Ranks) -> tuple[np.ndarray, np.ndarray]:
    """This rank's rows of each batch. Where a batch has too few to go round, they repeat."""
    if ranks.size == 1:
        return order, starts
    sizes = np.diff(starts)
    own_sizes = np.maximum((sizes - ranks.rank - 1) // ranks.size + 1, 1)
    own_starts, batch = np.r_[0, np.cumsum(own_sizes)], np.repeat(np.arange(len(sizes)), own_sizes)
    places = (np.arange(own_starts[-1]) - own_starts[batch]) * ranks.size + ranks.rank
    return order[starts[batch] + places % sizes[batch]], own_starts
