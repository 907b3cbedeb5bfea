"""Writes new values into a copy of a JSON Lines file."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io.cells import respell
from boltzkit.io.data import Fills
from boltzkit.io.json_lines import NUMBER, Cells, as_label, as_number_cells, kinds_of, parse_records
from boltzkit.io.rewriting import Splice, splice_text

_BETWEEN = re.compile(r"[\s,:]*")
_ENOUGH_EXAMPLES = 10  # fewer may all be round by chance


def write_back(source: Path, draft: Path, fills: Fills) -> None:
    def splices(text: str) -> Iterator[Splice]:
        @functools.cache
        def escapes(label: str) -> bool:
            return label.isascii() or json.dumps(label, ensure_ascii=False) not in text

        def dump(value: Any) -> str:
            """Letters beyond ASCII are escaped, which suits any encoding, unless the file has the same text plain."""
            return json.dumps(value, ensure_ascii=not isinstance(value, str) or escapes(value))

        columns, new = parse_records(text)[1], defaultdict[int, dict[Any, Any]](dict)
        keys = list(columns)
        for at, own in pd.Series(range(len(fills.rows))).groupby(fills.columns):
            cells = _like_column(fills.values[own], columns[keys[at]])
            for row, cell in zip(fills.rows[own].tolist(), cells, strict=True):
                new[row][keys[at]] = cell
        for row, line in enumerate(re.finditer(r"\S.*", text)):
            for start, end, cell in _record_splices(line[0], new[row], dump) if row in new else ():
                yield line.start() + start, line.start() + end, cell

    splice_text(source, draft, splices)


def _like_column(values: np.ndarray, cells: Cells) -> list[Any]:
    """In the type and spelling of the column's other cells."""
    kinds, numbers, known = kinds_of(cells), as_number_cells(cells), dict[str, Any]()
    # A float32 keeps its few digits.
    plain = [float(str(value)) if isinstance(value, np.floating) else np.asarray(value).item() for value in values]
    if (numbers is None and kinds != {"truth value"}) or any(isinstance(value, str) for value in plain):
        known = {as_label(cell): cell for cell in cells.values()}
        plain = respell(plain, list(known))
    examples = set((numbers or {}).values())
    are_whole = all(isinstance(number, int) for number in examples)
    places = max((len(np.format_float_positional(number).partition(".")[2]) for number in examples), default=0)

    def typed(value: Any) -> Any:
        if value in known:
            return known[value]
        if isinstance(value, str):
            return json.loads(value) if kinds == {"number"} and NUMBER.fullmatch(value) else value
        if kinds == {"truth value"} and value in (0, 1):
            return bool(value)
        value = round(value, places) if len(examples) >= _ENOUGH_EXAMPLES else value
        value = int(value) if are_whole and isinstance(value, float) and value.is_integer() else value
        return as_label(value) if kinds == {"text"} else value

    return list(map(typed, plain))


def _record_splices(line: str, new: dict[Any, Any], dump: Callable[[Any], str]) -> Iterator[Splice]:
    """Replace the record's own values, and add the keys that it lacks at its end."""
    tokens, end, decoder = [], 1, json.JSONDecoder()
    while line[start := _BETWEEN.match(line, end).end()] not in "]}":  # type: ignore[union-attr]
        token, end = decoder.raw_decode(line, start)
        tokens.append((token, start, end))
    keys: Sequence[Any] = range(len(tokens)) if line[0] == "[" else [key for key, _, _ in tokens[::2]]
    for key, (_, *span) in zip(keys, tokens if line[0] == "[" else tokens[1::2], strict=True):
        if key in new:
            yield span[0], span[1], dump(new[key])
    comma, colon = (", ", ": ") if '": ' in line else (",", ":")
    present = set(keys)
    if added := [dump(key) + colon + dump(cell) for key, cell in new.items() if key not in present]:
        yield end, end, comma * bool(tokens) + comma.join(added)
