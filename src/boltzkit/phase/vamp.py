"""Vector approximate message passing: alternating projections, each less what it would echo back to the other."""

from boltzkit.compute.arrays import Array, like, namespace
from boltzkit.phase import phases
from boltzkit.phase.basis import Basis
from boltzkit.phase.planes import by_row, inner

_DAMPING = 0.7  # undamped, an error in the scale of x changes sign for ever
_SETTLED = 1e-3  # a step this small a share of the error that noise causes, both squared, ends a run
_PATIENCE = 40  # iterations without a better fit
_DIVERGED = 100.0


def step(basis: Basis, y: Array, fields: Array, variance: Array) -> tuple[Array, Array, Array]:
    """From fields that miss the noisy ones by `variance`: an estimate, the next fields, and the phases' mean blur."""
    xp = namespace(y)
    measurements = y.shape[1]
    found = phases.infer(y, fields, variance)
    echo = xp.clip(found.variance / measurements / variance, 0.05, 0.9)
    message = found.pull
    message *= by_row(like(1 / (1 - echo), y))
    message += fields
    inverse = 1 / (basis.gains + (variance * echo / (1 - echo))[:, None])
    mean = basis.columns.adjoint(message) * like(inverse, y)[:, None]
    echo = xp.clip(xp.sum(basis.gains * inverse, axis=1) / measurements, 0, 0.9)
    stride = by_row(like(_DAMPING / (1 - echo), y))
    # In place, these are (1 − damping) · fields + stride · (Bm − echo · message).
    following = basis.columns.forward(mean * stride)
    message *= stride * by_row(like(echo, y))
    following -= message
    fields *= 1 - _DAMPING
    following += fields
    return mean, following, found.blur / measurements


def run(basis: Basis, y: Array, mean: Array, floor: float, max_iter: int, temperature: float = 1.0) -> Array:
    """Each row's best estimate, once it fits to a noise variance of `floor`, settles or stops improving.

    Below a `temperature` of 1 it trusts its fields too much, and wanders past shallow minima.
    """
    xp = namespace(y)
    measurements, unknowns = basis.columns.outputs, basis.columns.inputs
    fields, gains = basis.columns.forward(mean), like(basis.gains, y)
    best, rows = xp.asarray(mean, copy=True), xp.arange(y.shape[0], device=y.device)
    misfit = phases.misfit(y, fields) / measurements
    least, blur, waited = xp.full_like(misfit, xp.inf), xp.full_like(misfit, 0.45), xp.zeros_like(misfit)
    # The fields lag behind the estimate, and the more so the more measurements there are.
    enough = floor * min(measurements / unknowns - 0.9, 8) / 4
    going = misfit > floor / 4
    for _ in range(max_iter):
        if not xp.all(going):
            rows, y, mean, fields = rows[going], y[going], mean[going], fields[going]
            misfit, least, blur, waited = misfit[going], least[going], blur[going], waited[going]
            if rows.shape[0] == 0:
                break
        # The variance at which EM would come to rest if the blur stayed as it is. EM itself lags far behind.
        previous, (mean, fields, blur) = mean, step(basis, y, fields, temperature * misfit / (1 - blur))
        misfit = phases.misfit(y, fields) / measurements
        best[rows[misfit < least]] = mean[misfit < least]
        waited, least = xp.where(misfit < 0.99 * least, 0, waited + 1), xp.minimum(misfit, least)
        moving = inner(mean - previous, (mean - previous) * gains) > _SETTLED * unknowns * misfit
        going = moving & (misfit > enough) & (misfit < _DIVERGED) & (waited < _PATIENCE)
    return best
