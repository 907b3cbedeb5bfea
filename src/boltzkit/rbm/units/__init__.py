"""Unit types. Each is an exponential family: p(x | field) ∝ base(x) exp(field · x)."""

from boltzkit.rbm.units.base import Units
from boltzkit.rbm.units.bernoulli import Bernoulli
from boltzkit.rbm.units.categorical import Categorical
from boltzkit.rbm.units.gaussian import Gaussian
from boltzkit.rbm.units.layer import Layer
from boltzkit.rbm.units.rectified import Rectified
from boltzkit.rbm.units.spin import Spin

HIDDEN_TYPES: dict[str, type[Units]] = {kind.name: kind for kind in (Bernoulli, Spin, Gaussian, Rectified)}

__all__ = ["HIDDEN_TYPES", "Bernoulli", "Categorical", "Gaussian", "Layer", "Rectified", "Spin", "Units"]
