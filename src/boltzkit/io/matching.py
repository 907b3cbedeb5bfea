"""Matches a table's columns with those of a fitted model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from boltzkit.io import spelling
from boltzkit.io.data import Data, Like
from boltzkit.io.errors import Refusal, counted, listed


def name_key(name: Any) -> str:
    """The same for body_mass_g and Body Mass (g)."""
    return re.sub(r"[\s_.()\[\]-]+", " ", spelling.folded(name)).strip()


def find_places(names: Sequence[Any], like: Like, has_header: bool) -> list[int]:
    """Where each of the model's columns lies in the file."""
    positional = list(like) == list(range(len(like)))
    if not has_header or (positional and not set(map(str, like)) <= set(map(str, names))):
        if len(names) != len(like):
            raise Refusal(
                f"It has {counted(len(names), 'column')} and the model has {len(like):,}; "
                "without names on both sides they cannot be matched."
            )
        return list(range(len(like)))
    exact = {str(name): at for at, name in enumerate(names)}
    places = {name: exact.pop(str(name)) for name in like if str(name) in exact}
    similar = defaultdict(list)
    for name, at in exact.items():
        similar[name_key(name)].append(at)
    for name in like:
        if name not in places and len(similar[name_key(name)]) == 1:
            places[name] = similar[name_key(name)].pop()
    if missing := [name for name in like if name not in places]:
        others = [names[at] for at in sorted(set(exact.values()) - set(places.values()))]
        instead = f" Its other columns are {listed(others)}." if others else ""
        raise Refusal(f"It lacks the model's column{'s' * (len(missing) > 1)} {listed(missing)}.{instead}")
    return [places[name] for name in like]


def select(data: Data, like: Like | None) -> Data:
    """Keep the model's columns, under its names and in its order."""
    if like is None or not isinstance(data.values, pd.DataFrame) or list(data.values.columns) == list(like):
        return data
    whole = data.values
    places = find_places(whole.columns.tolist(), like, data.has_header)
    notes = [f"not used: {listed(unused)}"] if len(unused := whole.columns.delete(places).tolist()) else []
    values = whole.iloc[:, places].set_axis(list(like), axis=1)
    return replace(data, values=values, notes=[*data.notes, *notes], _whole=whole, _places=places)
