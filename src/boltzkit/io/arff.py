"""Weka's ARFF files, through the parser that scikit-learn keeps for OpenML."""

import io
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from boltzkit.io import limits
from boltzkit.io.data import Data
from boltzkit.io.errors import Refusal
from boltzkit.io.lines import parsing_lines
from boltzkit.io.typed import number_column

_BYTES_A_CELL = 40  # as Python objects
_DECLARATION = re.compile(r"""^[ \t]*+(@\w++)[ \t]++('.*?'|".*?"|[^\s{]++)[ \t]*+(.*)""", re.MULTILINE)


def read_arff(text: str) -> Data:
    from sklearn.externals import _arff  # SciPy's takes no strings, sparse rows or labels beyond ASCII

    with parsing_lines(stream := io.StringIO(_DECLARATION.sub(_plain_declaration, text)), "ARFF"):
        content = _arff.load(stream, return_type=_arff.DENSE_GEN)
        attributes = content["attributes"]
        limits.check_columns(len(attributes))
        limits.check_array((text.count("\n") - len(attributes), len(attributes)), _BYTES_A_CELL)
        if not (rows := list(content["data"])):
            raise Refusal("It has no rows of data.")
    cells = zip(attributes, zip(*rows, strict=True), strict=True)
    return Data(pd.DataFrame({name: _column(kind, own) for (name, kind), own in cells}), "table", has_header=True)


def _plain_declaration(match: re.Match[str]) -> str:
    """The parser wants blanks between the parts, takes no dates or comments here, and would cut 1.5 as an integer."""
    keyword, name, kind = match.groups()
    kind = re.sub(r"(?i)^date\b.*", "string", re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", kind))
    kind = re.sub(r"%[^}]*$", "", kind)
    return f"{keyword} {name} {kind.strip()}"


def _column(kind: str | list[str], cells: Sequence[Any]) -> Any:
    if isinstance(kind, list):
        return pd.Categorical(cells, [label for label in dict.fromkeys(kind) if label is not None])
    return list(cells) if kind == "STRING" else number_column(cells)
