"""The recipes that trials try."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from boltzkit.rbm.model import Model
from boltzkit.rbm.train.recipe import Recipe
from boltzkit.rbm.train.settings import is_auto
from boltzkit.rbm.train.starts import safe_rate
from boltzkit.rbm.train.verdict import Verdict

LENGTH_FACTOR, _FACTOR = 3, 2
_LAG, _SHORT_LIFETIME, _LIFETIME_WHEN_SOLVED = 0.5, 3, 20


class Candidate(NamedTuple):
    recipe: Recipe
    updates: int

    def is_like(self, other: Candidate) -> bool:
        """Dividing the updates by the factor and multiplying them again need not give back the same number."""
        return self.recipe == other.recipe and math.isclose(self.updates, other.updates, rel_tol=0.05)

    def started_from(self, name: str, model: Model, settings: dict[str, Any]) -> Candidate:
        rate = safe_rate(name, model, self.updates)
        gentle = {"learning_rate": rate, "sigma_learning_rate": rate / 3, "l1": 0.0}
        changes: dict[str, Any] = {key: value for key, value in gentle.items() if is_auto(settings[key])}
        changes |= {"start": name, "n_components": model.hidden.size, "chain_lifetime": _LIFETIME_WHEN_SOLVED}
        return self._replace(recipe=replace(self.recipe, **changes))


def neighbours(
    best: Candidate, verdict: Verdict, overfits: bool, settings: dict[str, Any], most_updates: int
) -> list[Candidate]:
    """The changes worth trying, the most promising first."""
    recipe, updates = best

    def scaled(name: str, factor: float) -> Recipe | None:
        value = getattr(recipe, name)
        is_free = is_auto(settings.get(name, "auto"))
        return replace(recipe, **{name: value * factor}) if is_free and value else None

    longer, shorter = min(updates * LENGTH_FACTOR, most_updates), updates // LENGTH_FACTOR
    firmer, looser = scaled("l1", _FACTOR), scaled("l1", 1 / _FACTOR)
    faster, slower = scaled("learning_rate", _FACTOR), scaled("learning_rate", 1 / _FACTOR)
    rawer = scaled("whitening", 1 / _FACTOR**2)
    if overfits:
        moves = [(firmer, updates), (recipe, longer), (rawer, updates), (recipe, shorter), (slower, updates)]
    else:
        moves = [(recipe, longer), *((each, updates) for each in (looser, rawer, faster, firmer, slower))]
        moves.append((recipe, shorter))
    if verdict.lag > _LAG and recipe.chain_lifetime > _SHORT_LIFETIME:
        moves.insert(0, (replace(recipe, chain_lifetime=_SHORT_LIFETIME), updates))
    return [Candidate(moved, length) for moved, length in moves if moved and length >= 30]
