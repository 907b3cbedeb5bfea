"""Distributions that can be both sampled and scored exactly."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, i0e, logsumexp, softmax
from scipy.stats import multivariate_normal


def _pick(random, chances):
    """One index for each row of unnormalised chances."""
    totals = chances.cumsum(1)
    return (totals < random.random((len(totals), 1)) * totals[:, -1:]).sum(1)


def _all_bits(width):
    return np.arange(2**width)[:, None] >> np.arange(width) & 1


@dataclass
class Normals:
    """A mixture of normal distributions with one covariance."""

    shares: np.ndarray
    centres: np.ndarray
    covariance: np.ndarray
    visible = "gaussian"

    def draw(self, random, n):
        noise = random.multivariate_normal(np.zeros(len(self.covariance)), self.covariance, n, method="cholesky")
        return random.choice(self.centres, n, p=self.shares) + noise

    def log_density(self, rows):
        white = np.linalg.inv(np.linalg.cholesky(self.covariance))
        each = [multivariate_normal(white @ centre).logpdf(rows @ white.T) for centre in self.centres]
        return logsumexp(each, 0, self.shares[:, None]) + np.log(np.diag(white)).sum()


def normal(covariance, mean=0.0):
    return Normals(np.ones(1), np.zeros((1, len(covariance))) + mean, np.asarray(covariance, float))


def factors(random, n_columns, n_factors):
    loadings = random.normal(size=(n_columns, n_factors))
    return normal(loadings @ loadings.T + np.diag(random.uniform(0.3, 1, n_columns) ** 2))


def blobs(random, count, n_columns, width):
    shares = softmax(np.linspace(0, 1.5, count))
    return Normals(shares, random.uniform(-10, 10, (count, n_columns)), width**2 * np.eye(n_columns))


def sums_of_parts(random, n_parts, noise):
    centres = _all_bits(n_parts) @ random.normal(size=(n_parts, len(noise)))
    return Normals(np.full(len(centres), 1 / len(centres)), centres, np.diag(noise**2))


@dataclass
class Ring:
    """The unit circle, blurred."""

    width: float
    visible = "gaussian"

    def draw(self, random, n):
        angles = random.uniform(0, 2 * np.pi, n)
        return np.c_[np.cos(angles), np.sin(angles)] + self.width * random.normal(size=(n, 2))

    def log_density(self, rows):
        radii, variance = np.linalg.norm(rows, axis=1), self.width**2
        return np.log(i0e(radii / variance) / (2 * np.pi * variance)) - (radii - 1) ** 2 / (2 * variance)


@dataclass
class Bits:
    """A mixture of independent bits."""

    shares: np.ndarray
    chances: np.ndarray
    visible = "bernoulli"

    def draw(self, random, n):
        chances = random.choice(self.chances, n, p=self.shares)
        return 1.0 * (random.random(chances.shape) < chances)

    def log_density(self, rows):
        return logsumexp(rows @ np.log(self.chances.T) + (1 - rows) @ np.log1p(-self.chances.T), 1, self.shares)


def prototypes(random, n_columns, shares, flips):
    return Bits(np.array(shares), np.where(random.random((len(shares), n_columns)) < 0.5, flips, 1 - flips))


def planted_rbm(random, n_visible, n_hidden, spread):
    """Given the hidden state, the visible bits are independent."""
    fields = (_all_bits(n_hidden) - 0.5) @ random.normal(0, spread, (n_hidden, n_visible))
    return Bits(softmax(np.logaddexp(fields / 2, -fields / 2).sum(1)), expit(fields))


@dataclass
class MarkovChain:
    """Labels 0, 1, ..., each of which depends on the one before."""

    transitions: np.ndarray
    length: int
    visible = "categorical"

    def draw(self, random, n):
        columns = [random.integers(len(self.transitions), size=n)]
        while len(columns) < self.length:
            columns.append(_pick(random, self.transitions[columns[-1]]))
        return np.stack(columns, 1) * 1.0

    def log_density(self, rows):
        labels = rows.astype(int)
        return np.log(self.transitions[labels[:, :-1], labels[:, 1:]]).sum(1) - np.log(len(self.transitions))


class Lattice:
    """The Ising model on a small square lattice that wraps round, by its transfer matrix."""

    visible = "spin"

    def __init__(self, side, temperature):
        self.side, self.temperature, self.lines = side, temperature, 2.0 * _all_bits(side) - 1
        within = np.sum(self.lines * np.roll(self.lines, 1, 1), axis=1)
        transfer = np.exp((self.lines @ self.lines.T + (within + within[:, None]) / 2) / temperature)
        self.powers = [np.linalg.matrix_power(transfer, power) for power in range(side + 1)]

    def draw(self, random, n):
        closed = np.diag(self.powers[-1])
        lines = [random.choice(len(closed), n, p=closed / closed.sum())]
        for left in range(self.side - 1, 0, -1):
            lines.append(_pick(random, self.powers[1][lines[-1]] * self.powers[left][lines[0]]))
        return np.hstack([self.lines[line] for line in lines])

    def log_density(self, rows):
        return -ising_energy(rows) / self.temperature - np.log(np.trace(self.powers[-1]))


def ising_energy(rows):
    side = round(rows.shape[1] ** 0.5)
    spins = np.reshape(rows, (-1, side, side)) * 1.0
    return -np.sum(spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2)), axis=(1, 2))
