"""One improvement of one factor, given the terms of its gradient. Rows do not affect each other."""

from dataclasses import dataclass

from boltzkit.compute.arrays import Array, namespace
from boltzkit.nmf.pace import MOST_COASTING, Pace
from boltzkit.nmf.terms import Terms, column_sums, constant, least_of, row_sums


@dataclass(frozen=True)
class Penalty:
    """l1 · F + l2 · F² / 2 + counts · KL(1 ‖ F / anchor), summed over a factor F's entries.

    `l1` and `l2` are None for zero, or one number, or a column. The last term stands for rows seen before.
    """

    l1: Array = None
    l2: Array = None
    anchor: Array = None
    counts: Array = None

    @property
    def is_nothing(self) -> bool:
        return self.l1 is None and self.anchor is None

    def of_rows(self, factor: Array) -> Array:
        """A float64 column, or 0 if `is_nothing`."""
        xp, total = namespace(factor), 0
        if self.l1 is not None:
            precise = xp.astype(factor, xp.float64)
            total += row_sums(precise * (self.l1 + self.l2 / 2 * precise))
        if self.anchor is not None:
            change = xp.astype(factor / self.anchor, xp.float64)
            total += row_sums(self.counts * (change - 1 - xp.log(change)))
        return total

    def added_to(self, terms: Terms, factor: Array) -> Terms:
        numerator, denominator, losses, gram = terms
        if self.l1 is not None:
            denominator = denominator + (self.l1 + self.l2 * factor)
        if self.anchor is not None:
            numerator, denominator = numerator + self.counts / factor, denominator + self.counts / self.anchor
        return Terms(numerator, denominator, losses, gram)


def balancing(of_W: Penalty, W: Array, of_H: Penalty, H: Array) -> Array:
    """A row s for which W * s and H / s are penalised less: one Newton step in log s. None if there is no least."""
    if of_W.l1 is None or of_H.l1 is None or of_H.anchor is not None:
        return None
    slope = curvature = 0
    for sign, penalty, factor in ((1, of_W, W), (-1, of_H, H)):
        linear, square = penalty.l1 * column_sums(factor), penalty.l2 * column_sums(factor * factor)
        slope, curvature = slope + sign * (linear + square), curvature + linear + 2 * square
    return namespace(W).exp(-slope / curvature)


def multiply(factor: Array, velocity: Array, terms: Terms, pace: Pace, out: tuple[Array, Array]) -> None:
    """The multiplicative update, with momentum in the logarithms. `out` takes the factor and its velocity."""
    xp, least, (exponent, momentum, revival) = namespace(factor), least_of(factor), pace
    denominator = terms.denominator + least**2
    rise = xp.log((terms.numerator / denominator).clip(least, 1 / least)) * exponent
    step = rise + (velocity * momentum).clip(-MOST_COASTING, MOST_COASTING)
    # An entry that has all but vanished would take many multiplications to matter again. When its
    # gradient turns, it goes straight to a share of its row's mass, which is nothing at a minimum.
    mass = row_sums(factor * denominator) * (revival / factor.shape[1])
    revived = rise.clip(0, 1) * mass / denominator
    lowest = xp.astype(factor > 0, factor.dtype) * least
    out[0][...], out[1][...] = xp.maximum(factor * xp.exp(step), xp.maximum(revived, lowest)), step


def solve_columns(
    factor: Array, previous: Array, terms: Terms, pace: Pace, penalty: Penalty, n_fixed: int, out: tuple[Array, Array]
) -> None:
    """Minimise the Frobenius objective over each column in turn, then carry on away from `previous`.

    `out` takes that, and the minimiser, which is the next call's `previous`.
    """
    xp, gram, zero = namespace(factor), terms.gram, constant(0, factor)
    l1, l2 = (zero, zero) if penalty.l1 is None else (penalty.l1, penalty.l2)
    diagonal = xp.linalg.diagonal(gram)
    curvature = diagonal[None] + l2
    inverse = xp.where(curvature > least_of(factor), 1 / curvature, zero)
    # A column that the loss does not depend on stays, so that its component can come back.
    targets = _rows_first(xp.where(inverse > 0, (terms.numerator - l1) * inverse, factor))
    coupling = gram - diagonal * xp.eye(len(gram), dtype=gram.dtype, device=gram.device)
    columns, inverse = _rows_first(factor), inverse.T
    for index in range(n_fixed, len(gram)):
        columns[index] = xp.maximum(targets[index] - (coupling[index] @ columns) * inverse[index], zero)
    out[0][...], out[1][...] = xp.maximum(columns.T + (columns.T - previous) * pace[1], zero), columns.T


def _rows_first(matrix: Array) -> Array:
    """A copy of the transpose, row by row in memory."""
    copy = namespace(matrix).empty(matrix.shape[::-1], dtype=matrix.dtype, device=matrix.device)
    copy[...] = matrix.T
    return copy
