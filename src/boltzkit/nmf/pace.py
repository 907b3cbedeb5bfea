"""How boldly to step, given how the last steps went.

Only arithmetic is used, so the same functions serve numbers, columns with a number for each row,
tensors on a device and compiled kernels.
"""

from typing import Any

from numba.extending import register_jitable

WINDOW = 10
"""Iterations over which progress is judged."""

MOST_COASTING = 0.5
"""Momentum moves an entry's logarithm by no more than this."""

Form = tuple[Any, Any, Any]
"""Gains in a row, misses in a row, and how far revival is trusted. It starts as (0, 0, 1)."""

Pace = tuple[Any, Any, Any]
"""The update's exponent, the momentum and the strength of revival."""

_BOLD_EXPONENT = 1.4
_MOST_MOMENTUM = 0.95
_TOLERATED_RISE = 1.1  # one such overshoot usually mends itself, and going on saves an iteration
_TRUST_AFTER_GAIN, _TRUST_AFTER_MISS = 1.1, 0.3


@register_jitable
def _at_most(value: Any, limit: float) -> Any:
    return value - (value - limit) * (value > limit)


@register_jitable
def plain_pace(form: Form, beta: float) -> Pace:
    """Févotte and Idier's exponent descends by itself, but an L2 penalty can make it overshoot."""
    streak, misses, _ = form
    return 0.5**misses / max(2.0 - beta, 1.0, beta - 1.0), 0 * streak, 0 * streak


@register_jitable
def bold_pace(form: Form) -> Pace:
    """After a miss, start again from rest, with shorter steps for as long as they miss too."""
    streak, misses, trust = form
    exponent = 0.5 ** ((misses - 1) * (misses > 0)) + _at_most(streak, 1.0) * (_BOLD_EXPONENT - 1)
    return exponent, _at_most((streak - 1) * (streak > 0) / (streak + 1), _MOST_MOMENTUM), trust * (misses == 0)


@register_jitable
def judge(form: Form, objective: Any, best: Any, is_lenient: bool) -> tuple[Form, Any, Any]:
    """The next form; whether a step gained; whether to go on from it. A step to NaN does neither."""
    streak, misses, trust = form
    gained = objective <= best
    goes_on = gained | ((misses == 0) & (objective < _TOLERATED_RISE * best) & is_lenient)
    gain = 0 * streak + gained
    trust = _at_most(trust * (_TRUST_AFTER_MISS + gain * (_TRUST_AFTER_GAIN - _TRUST_AFTER_MISS)), 1.0)
    return ((streak + 1) * gain, (misses + 1) * (1 - gain), trust), gained, goes_on


@register_jitable
def has_settled(before: Any, now: Any, tol: float, negligible: float) -> Any:
    """Whether the last WINDOW iterations each gained less than `tol` of the objective, plus a `negligible` one."""
    return before - now < WINDOW * tol * (now + negligible)
