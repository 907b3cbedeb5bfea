"""Checks of the numbers and names that users pass as options."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Check(NamedTuple):
    accepts: Callable[[Any], bool]
    words: str

    def __or__(self, other: Check) -> Check:
        return Check(lambda value: self.accepts(value) or other.accepts(value), f"{self.words} or {other.words}")

    def require(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.words}; got {value!r}.")


def one_of(*choices: Any) -> Check:
    words = "one of " * (len(choices) > 1) + ", ".join(map(repr, choices))
    return Check(lambda value: isinstance(value, str | bool | np.bool_ | None) and value in choices, words)


def real(test: Callable[[float], bool], words: str) -> Check:
    return Check(lambda value: _is_number(value, numbers.Real) and test(value), f"a number {words}")


def whole(least: int) -> Check:
    words = f"a whole number from {least} up"
    return Check(lambda value: _is_number(value, numbers.Integral) and least <= value < 2**63, words)


def _is_number(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and abs(value) < math.inf  # type: ignore[arg-type]


AUTO, NONE, FLAG = one_of("auto"), one_of(None), one_of(True, False)
COUNT, NOT_NEGATIVE = whole(1), real(lambda x: 0 <= x < 1e300, "from 0 up")
POSITIVE, SHARE = real(lambda x: 0 < x < 1e300, "above 0"), real(lambda x: 0 <= x <= 1, "from 0 to 1")
JOBS = NONE | Check(lambda value: _is_number(value, numbers.Integral) and value != 0, "a whole number other than 0")
