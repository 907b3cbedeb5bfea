"""Small models, and their exact distributions worked out from the definition alone."""

import itertools
import os
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from boltzkit import BernoulliRBM
from boltzkit.compute.device import Device
from boltzkit.rbm.backend.engine import Engine
from boltzkit.rbm.model import Model
from boltzkit.rbm.public import are_equal
from boltzkit.rbm.units import Bernoulli, Categorical, DoubleRectified, Gaussian, Layer, Rectified, Spin, StandardNormal
from tests.rbm.counts import Counts

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
needs_cuda = pytest.mark.skipif(
    not (find_spec("torch") and import_module("torch").cuda.is_available()), reason="No GPU"
)
TORCH_DEVICES = [pytest.param("torch:cpu", marks=needs_torch), pytest.param("cuda", marks=needs_cuda)]
TORCH = Engine(device=Device("cpu"))
CUDA = Device("cuda:0")


class Interpreted(Engine):
    """The GPU kernels, on CPU tensors."""

    @property
    def _gpu_kernels(self):
        return import_module("boltzkit.rbm.backend.cuda.engine")


needs_interpreter = pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="No Triton, or a real GPU")
GPU_KERNELS = [
    pytest.param(Interpreted(device=Device("cpu")), id="interpreted", marks=needs_interpreter),
    pytest.param(Engine(device=CUDA), id="cuda", marks=needs_cuda),
]
ENGINES = [
    pytest.param(Engine(2), id="kernels"),
    pytest.param(Engine(compiled=False), id="numpy"),
    pytest.param(TORCH, id="torch", marks=needs_torch),
    pytest.param(Engine(device=CUDA), id="cuda", marks=needs_cuda),
    pytest.param(Engine(compiled=False, device=CUDA), id="cuda-arrays", marks=needs_cuda),
]
VISIBLE = {
    "bernoulli": Layer(Bernoulli(4)),
    "spin": Layer(Spin(3)),
    "categorical": Layer(Categorical([3, 2, 2])),
    "gaussian": Layer(Gaussian(2)),
    "counts": Layer(Counts(2).with_parameters({"nu": np.array([0.6, 1.5])})),
    "mixed": Layer(Bernoulli(1), Spin(1), Gaussian(1), Categorical([3])),
}
SHAPES = {
    "log_gamma_plus": [0.1, 0.8],
    "log_gamma_minus": [0.5, 0.2],
    "theta_plus": [-0.9, 0.7],
    "theta_minus": [0.6, -0.3],
}
HIDDEN = {kind.name: Layer(kind(2)) for kind in (Bernoulli, Spin, StandardNormal, Rectified)}
HIDDEN["drelu"] = Layer(DoubleRectified(2).with_parameters({name: np.array(pair) for name, pair in SHAPES.items()}))
PAIRINGS = list(itertools.product(VISIBLE, HIDDEN))


def small_model(visible, hidden, seed=0):
    visible, hidden, random = VISIBLE[visible], HIDDEN[hidden], np.random.default_rng(seed)
    weights = random.normal(size=(visible.size, hidden.size)) * 0.6
    unbounded = weights[visible.continuous, hidden.continuous]
    if unbounded.size:
        unbounded *= 0.5 / np.linalg.norm(unbounded, 2)
    return Model(visible, hidden, weights, *(random.normal(size=size) * 0.4 for size in weights.shape))


def grid(layer, n_points=36):
    """Every state of a layer and the log of its measure; Gauss quadrature stands in for continuous units."""
    factors = []
    for block in layer.blocks:
        if block.name == "categorical":
            factors += [(np.eye(n), np.zeros(n)) for n in block.n_labels]
            continue
        if block.name == "counts":
            counts = np.array(block.values)
            factors += [(counts[:, None], -nu * gammaln(counts + 1)) for nu in block.parameters["nu"]]
            continue
        if block.name == "drelu":
            factors += [_double_rectified(n_points, *shape) for shape in zip(*block.parameters.values(), strict=True)]
            continue
        if block.name == "gaussian":
            points, measure = np.polynomial.hermite_e.hermegauss(n_points)
        elif block.name == "relu":
            points, measure = np.polynomial.legendre.leggauss(n_points)
            points = 6 * (points + 1)
            measure = 6 * measure * np.exp(-(points**2) / 2)
        else:
            points, measure = np.array([0.0 if block.name == "bernoulli" else -1.0, 1.0]), np.ones(2)
        factors += [(points[:, None], np.log(measure))] * block.size
    picks = np.indices([len(measure) for _, measure in factors]).reshape(len(factors), -1)
    states = np.hstack([points[pick] for (points, _), pick in zip(factors, picks, strict=True)])
    return states, sum(measure[pick] for (_, measure), pick in zip(factors, picks, strict=True))


def _double_rectified(n_points, log_gamma_plus, log_gamma_minus, theta_plus, theta_minus):
    points, measure = np.polynomial.legendre.leggauss(n_points * 2 // 3)
    h, log_measure = 5 * (points + 1), np.log(5 * measure)
    above = -np.exp(log_gamma_plus) * h**2 / 2 - theta_plus * h
    below = -np.exp(log_gamma_minus) * h**2 / 2 + theta_minus * h
    return np.r_[h, -h][:, None], np.r_[log_measure + above, log_measure + below]


class Exact:
    """The joint distribution of a small model, as a table over both layers' grids."""

    def __init__(self, model):
        (self.v, v_measure), (self.h, h_measure) = grid(model.visible), grid(model.hidden)
        self.model, self.hidden_terms = model, h_measure + self.h @ model.hidden_bias
        table = (
            (v_measure + self.v @ model.visible_bias)[:, None] + self.hidden_terms + self.v @ model.weights @ self.h.T
        )
        self.log_z = logsumexp(table)
        self.joint = np.exp(table - self.log_z)

    def log_density(self, v):
        model = self.model
        own = v @ model.visible_bias - np.sum(v[:, model.visible.continuous] ** 2, axis=1) / 2
        if nu := model.visible.own.get("counts.nu"):
            own -= gammaln(v[:, nu.span] + 1) @ nu.array
        return own + logsumexp(self.hidden_terms + v @ model.weights @ self.h.T, axis=1) - self.log_z

    def surprise(self, visible):
        """The largest error, in standard errors, among the means and pair products of independent samples."""
        chances, expected, found = self.joint.sum(1), _statistics(self.v), _statistics(np.asarray(visible, float))
        mean = chances @ expected
        error = np.sqrt(
            (chances @ (expected - mean) ** 2 + 4 / len(visible)) / len(visible)
        )  # rare events are not normal
        return np.max(np.abs(found.mean(0) - mean) / error)


def _statistics(v):
    return np.hstack([v, (v[:, :, None] * v[:, None]).reshape(len(v), -1)])


def binary_rbm(n_visible, n_hidden, scale=1.0, seed=0, **parameters):
    random = np.random.default_rng(seed)
    arrays = (random.normal(size=shape) * scale for shape in ((n_hidden, n_visible), n_visible, n_hidden))
    return BernoulliRBM.from_parameters(*arrays, random_state=seed, **parameters)


def all_bits(n):
    return np.array(list(itertools.product((0, 1), repeat=n)), np.uint8)


def clusters(n_rows, n_columns, shares, flip=0.05, seed=0):
    """Noisy copies of some prototypes, the prototypes, and each row's. Two prototypes are opposites."""
    random = np.random.default_rng(seed)
    prototypes = random.random((len(shares), n_columns)) < 0.5
    if len(shares) == 2:
        prototypes[1] = ~prototypes[0]
    which = random.choice(len(shares), n_rows, p=shares)
    return (prototypes[which] ^ (random.random((n_rows, n_columns)) < flip)).astype(np.uint8), prototypes, which


def nearest_shares(rows, prototypes):
    nearest = np.abs(np.asarray(rows, float)[:, None] - prototypes).sum(2).argmin(1)
    return np.bincount(nearest, minlength=len(prototypes)) / len(rows)


def same_parameters(one, other):
    names = ("components_", "intercept_visible_", "intercept_hidden_", "sigma_")
    return all(are_equal(getattr(one, name), getattr(other, name)) for name in (*names, "hidden_parameters_"))
