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
from boltzkit.nmf import steps
from boltzkit.nmf.kernels import steps as compiled_steps
from boltzkit.nmf.pace import WINDOW, Pace, bold_pace, has_settled, judge, plain_pace
from boltzkit.nmf.starts import ZERO_START
from boltzkit.nmf.steps import Penalty
from boltzkit.nmf.sweeps import Place
from boltzkit.nmf.terms import Sweep, Terms, column_sums, constant

_STEPS_A_BALANCING = 5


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
        self._problem, self._xp, place = problem, namespace(activations), problem.place
        self._plain_steps = plain_steps if problem.is_accelerated else math.inf
        self._is_scalar = place.device.is_numpy and problem.components is not None
        is_compiled = self._is_scalar and (problem.by_columns or place.dtype == np.float32)
        self._steps: Any = compiled_steps if is_compiled else steps
        with np.errstate(all="ignore"):
            self.best = self._point = self._weigh(activations, components)
        self._objectives, self._sizes = [self.best.objective], column_sums(components)
        self._memories = [self._xp.zeros_like(activations), self._xp.zeros_like(components)]
        zero = 0.0 if self._is_scalar else self._xp.zeros_like(self.best.objective, dtype=activations.dtype)
        self._form = zero, zero, zero + 1
        if not self._xp.all(self._xp.isfinite(self.best.numerator)):
            raise ValueError(ZERO_START)

    @property
    def n_iter(self) -> int:
        return len(self._objectives) - 1

    def curve(self) -> np.ndarray:
        """The best objective after each iteration."""
        return host(self._objectives[1:] if self._is_scalar else self._xp.stack(self._objectives[1:]))

    def advance(self, iterations: int) -> None:
        with np.errstate(all="ignore"):
            for _ in range(iterations):
                is_plain = self.n_iter < self._plain_steps
                self._judge(
                    self._step(plain_pace(self._form, self._problem.beta) if is_plain else bold_pace(self._form))
                )
                self._objectives.append(self.best.objective)

    def has_settled(self, tol: float, negligible: float) -> np.ndarray:
        before, now = host(self._objectives[max(self.n_iter - WINDOW, 0)]), host(self.best.objective)
        return np.asarray(has_settled(before, now, tol, negligible)) & (self.n_iter >= WINDOW)

    def _step(self, pace: Pace) -> Point:
        problem, point, memories = self._problem, self._point, self._memories
        terms, components = Terms(point.numerator, point.denominator, None, point.gram), point.components
        activations, memories[0] = self._improve(problem.activations, point.activations, memories[0], terms, pace)
        if problem.components and problem.components.n_fixed < components.shape[1]:
            terms = problem.components.sweep(components, activations, False)
            components, memories[1] = self._improve(problem.components, components, memories[1], terms, pace)
            if problem.is_accelerated and not problem.by_columns:
                self._balance(activations, components, problem.components)
        return self._weigh(activations, components)

    def _improve(self, half: Half, factor: Array, memory: Array, terms: Terms, pace: Pace) -> tuple[Array, Array]:
        problem = self._problem
        terms = terms if problem.by_columns else half.penalty.added_to(terms, factor)
        improved, remembered = self._xp.empty_like(factor), self._xp.empty_like(factor)

        def step(factor: Array, memory: Array, terms: Terms, *out: Array) -> None:
            if problem.by_columns:
                self._steps.solve_columns(factor, memory, terms, pace, half.penalty, half.n_fixed, out)
            else:
                self._steps.multiply(factor, memory, terms, pace, out)

        def work(rows: slice) -> None:
            denominator = terms.denominator[rows] if len(terms.denominator) > 1 else terms.denominator
            part = Terms(terms.numerator[rows], denominator, None, terms.gram)
            step(factor[rows], memory[rows], part, improved[rows], remembered[rows])

        if problem.components and (height := 1 + problem.place.tile // factor.shape[1]) < len(factor):
            problem.place.for_each(work, len(factor), height)
        else:
            step(factor, memory, terms, improved, remembered)
        if half.n_fixed:
            improved[:, : half.n_fixed] = factor[:, : half.n_fixed]
        return improved, remembered

    def _balance(self, activations: Array, components: Array, half: Half) -> None:
        """The loss is blind to size moving between W and H, so momentum would run off that way to overflow."""
        of_W, of_H = self._problem.activations.penalty, half.penalty
        if of_W.is_nothing and of_H.is_nothing:
            if self.n_iter % _STEPS_A_BALANCING:
                return
            shift = column_sums(components) / self._sizes
        else:
            shift = steps.balancing(of_W, activations, of_H, components)
            if shift is None:
                shift = column_sums(components) / column_sums(self._point.components)
            shift = shift * (self._form[0] > 0)  # it could raise the penalty, and a step after a miss must gain
        shift = self._xp.where((shift > 0) & (shift < math.inf), shift, constant(1, shift))
        shift[:, : half.n_fixed] = constant(1, shift)
        activations *= shift
        components /= shift

    def _weigh(self, activations: Array, components: Array) -> Point:
        problem = self._problem
        terms = problem.activations.sweep(activations, components, True)
        objective = loss = terms.losses.sum() if problem.components else terms.losses[:, None]
        for half, factor in (problem.activations, activations), (problem.components, components):
            if half and not half.penalty.is_nothing:
                penalties = half.penalty.of_rows(factor)
                objective = objective + (penalties.sum() if problem.components else penalties)
        objective = float(objective) if self._is_scalar else objective
        return Point(activations, components, loss, objective, terms.numerator, terms.denominator, terms.gram)

    def _judge(self, trial: Point) -> None:
        best = self.best
        self._form, gained, goes_on = judge(self._form, trial.objective, best.objective, self._problem.is_accelerated)
        self.best, self._point = _select(gained, trial, best), _select(goes_on, trial, best)
        # A step that overflowed must not live on as velocity. Anything finite will do: momentum is now 0.
        for index in range(2 if self._problem.components else 1):
            self._memories[index] = _select(goes_on, self._memories[index], self._point[index])


def _select(wanted: Any, values: Any, otherwise: Any) -> Any:
    if values is otherwise or isinstance(wanted, bool):
        return values if values is otherwise or wanted else otherwise
    if isinstance(values, Point):
        return Point(*(_select(wanted, *pair) for pair in zip(values, otherwise, strict=True)))
    return namespace(values).where(wanted, values, otherwise)
