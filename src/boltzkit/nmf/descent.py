"""The one loop of every solver: step, weigh the result, and keep the best factors so far.

The sweep that weighs a step also gives the next step's gradient, so the guard costs no extra pass.
Its decisions are selections on the device: an iteration reads nothing back to the host.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from boltzkit.compute.arrays import Array, namespace
from boltzkit.compute.device import host
from boltzkit.nmf.steps import Pace, Penalty, balancing, multiply, solve_columns
from boltzkit.nmf.sweeps import Place
from boltzkit.nmf.terms import Sweep, Terms, column_sums, constant

WINDOW = 10
"""Iterations over which progress is judged."""

_BOLD_EXPONENT = 1.4
_MOST_MOMENTUM = 0.95
_TOLERATED_RISE = 1.1  # one such overshoot usually mends itself, and going on saves an iteration
_REVIVAL_AFTER_GAIN, _REVIVAL_AFTER_MISS = 1.1, 0.3


@dataclass(frozen=True)
class Half:
    """What it takes to improve one factor."""

    sweep: Sweep
    penalty: Penalty
    n_fixed: int = 0
    """Leading components that stay as they are."""


@dataclass(frozen=True)
class Problem:
    """Without `components`, H is given, and each row of W is a problem of its own."""

    activations: Half
    components: Half | None
    beta: float
    is_accelerated: bool
    by_columns: bool
    """Whether steps solve for columns, where others multiply."""
    place: Place


class Point(NamedTuple):
    """Both factors have one column a component."""

    activations: Array
    components: Array
    loss: Array
    objective: Array
    numerator: Array
    denominator: Array
    gram: Array


class Descent:
    """The first `plain_steps` are not accelerated: bold steps from far away end in poor local minima."""

    def __init__(self, problem: Problem, activations: Array, components: Array, plain_steps: int) -> None:
        self._problem, self._xp = problem, namespace(activations)
        self._plain_steps = plain_steps if problem.is_accelerated else math.inf
        with np.errstate(all="ignore"):
            self.best = self._point = self._weigh(activations, components)
        self._objectives = [self.best.objective]
        self._memories = [self._xp.zeros_like(activations), self._xp.zeros_like(components)]
        self._streak = self._misses = self._xp.zeros_like(self.best.objective, dtype=activations.dtype)
        self._revival = self._misses + 1
        if not self._xp.all(self._xp.isfinite(self.best.numerator)):
            raise ValueError("The starting W @ H is zero, or next to it, where the data is not. Make W and H positive.")

    @property
    def n_iter(self) -> int:
        return len(self._objectives) - 1

    def curve(self) -> np.ndarray:
        """The best objective after each iteration."""
        return host(self._xp.stack(self._objectives[1:]))

    def advance(self, iterations: int) -> None:
        with np.errstate(all="ignore"):
            for _ in range(iterations):
                self._judge(self._step(self._pace()))
                self._objectives.append(self.best.objective)

    def has_settled(self, tol: float, negligible: float) -> np.ndarray:
        """Whether recent iterations each gained less than `tol` of the objective, plus a `negligible` one."""
        before, now = host(self._objectives[max(self.n_iter - WINDOW, 0)]), host(self.best.objective)
        return np.asarray(before - now < WINDOW * tol * (now + negligible)) & (self.n_iter >= WINDOW)

    def _pace(self) -> Pace:
        xp, streak, misses, beta = self._xp, self._streak, self._misses, self._problem.beta
        if self.n_iter < self._plain_steps:
            # Févotte and Idier's exponent descends by itself, but an L2 penalty can make it overshoot.
            return Pace(0.5**misses / max(2 - beta, 1, beta - 1), streak * 0, streak * 0)
        exponent = xp.where(streak > 0, constant(_BOLD_EXPONENT, self.best.numerator), 0.5 ** (misses - 1).clip(0))
        momentum = ((streak - 1) / (streak + 1)).clip(0, _MOST_MOMENTUM)
        return Pace(exponent, momentum, self._revival * (misses == 0))

    def _step(self, pace: Pace) -> Point:
        problem, point, memories = self._problem, self._point, self._memories
        terms, components = Terms(point.numerator, point.denominator, None, point.gram), point.components
        activations, memories[0] = self._improve(problem.activations, point.activations, memories[0], terms, pace)
        if problem.components:
            terms = problem.components.sweep(components, activations, False)
            components, memories[1] = self._improve(problem.components, components, memories[1], terms, pace)
            if problem.is_accelerated and not problem.by_columns:
                self._balance(activations, components, problem.components)
        return self._weigh(activations, components)

    def _balance(self, activations: Array, components: Array, half: Half) -> None:
        """The loss is blind to size moving between W and H, so momentum would run off that way to overflow."""
        shift = balancing(self._problem.activations.penalty, activations, half.penalty, components)
        if shift is None:
            shift = column_sums(components) / column_sums(self._point.components)
        shift = self._xp.where((self._streak > 0) & (shift > 0), shift, constant(1, shift))
        shift[:, : half.n_fixed] = 1
        activations *= shift
        components /= shift

    def _improve(self, half: Half, factor: Array, memory: Array, terms: Terms, pace: Pace) -> tuple[Array, Array]:
        problem, xp = self._problem, self._xp
        terms = terms if problem.by_columns else half.penalty.added_to(terms, factor)
        improved, remembered = xp.empty_like(factor), xp.empty_like(factor)

        def work(rows: slice) -> None:
            denominator = terms.denominator[rows] if len(terms.denominator) > 1 else terms.denominator
            given = factor[rows], memory[rows], Terms(terms.numerator[rows], denominator, None, terms.gram), pace
            step = solve_columns(*given, half.penalty, half.n_fixed) if problem.by_columns else multiply(*given)
            improved[rows], remembered[rows] = step

        height = max(1, problem.place.tile // factor.shape[1])
        if problem.components and len(factor) > height:
            problem.place.for_each(work, len(factor), height)
        else:
            work(slice(None))
        if half.n_fixed:
            improved[:, : half.n_fixed] = factor[:, : half.n_fixed]
        return improved, remembered

    def _weigh(self, activations: Array, components: Array) -> Point:
        problem = self._problem
        terms = problem.activations.sweep(activations, components, True)
        loss = terms.losses[:, None]
        objective = loss + problem.activations.penalty.of_rows(activations)
        if problem.components:
            penalties = problem.components.penalty.of_rows(components)
            loss, objective = loss.sum(), objective.sum() + (0 if isinstance(penalties, int) else penalties.sum())
        return Point(activations, components, loss, objective, terms.numerator, terms.denominator, terms.gram)

    def _judge(self, trial: Point) -> None:
        xp, best = self._xp, self.best
        gained = trial.objective <= best.objective
        goes_on = gained
        if self._problem.is_accelerated:
            goes_on = gained | ((self._misses == 0) & (trial.objective < _TOLERATED_RISE * best.objective))
        self.best, self._point = _choose(gained, trial, best), _choose(goes_on, trial, best)
        self._streak, self._misses = (self._streak + 1) * gained, (self._misses + 1) * ~gained
        self._revival = xp.where(gained, self._revival * _REVIVAL_AFTER_GAIN, self._revival * _REVIVAL_AFTER_MISS)
        self._revival = self._revival.clip(0, 1)
        # A step that overflowed must not live on as velocity.
        for index in range(2 if self._problem.components else 1):
            self._memories[index] = _select(goes_on, self._memories[index], self._point[index])


def _choose(wanted: Array, point: Point, otherwise: Point) -> Point:
    return Point(*(_select(wanted, *pair) for pair in zip(point, otherwise, strict=True)))


def _select(wanted: Array, values: Any, otherwise: Any) -> Array:
    if isinstance(wanted, np.bool_) or values is otherwise:
        return values if values is otherwise or wanted else otherwise
    return namespace(values).where(wanted, values, otherwise)
