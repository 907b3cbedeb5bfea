"""A unit type that the library does not have, to show that one file is all that a new type needs."""

from typing import ClassVar

from boltzkit.compute.arrays import like, logsumexp, namespace, softmax, special
from boltzkit.rbm.units import Parameter, Units


def log_factorial(count):
    return special(count).gammaln(count + 1)


class Counts(Units):
    """Conway-Maxwell-Poisson on 0 to 6: p(n) ∝ exp(field · n) / n!^ν. A Poisson unit has ν = 1."""

    name, layers = "counts", ("visible",)
    values = (0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0)
    declared: ClassVar = {"nu": Parameter(start=1.0)}

    def log_base(self, state):
        return -self.parameters["nu"] * log_factorial(state)

    def statistics(self, state):
        return {"nu": -log_factorial(state)}

    def _levels(self, field):
        """The counts, and their log-masses along a new last axis."""
        counts = namespace(field).arange(len(self.values), dtype=field.dtype, device=field.device)
        return counts, field[..., None] * counts - self.parameters["nu"][:, None] * log_factorial(counts)

    def log_partition(self, field):
        return logsumexp(self._levels(field)[1])

    def mean(self, field):
        counts, log_masses = self._levels(field)
        return (softmax(log_masses) * counts).sum(-1)

    def sample(self, field, random):
        below = softmax(self._levels(field)[1]).cumsum(-1)[..., :-1] < random.uniform(field)[..., None]
        return like(below.sum(-1), field)
