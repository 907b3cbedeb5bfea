"""Matrix Market files, through SciPy."""

import functools
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from boltzkit.io import limits
from boltzkit.io.data import Fills
from boltzkit.io.errors import Refusal, parsing, quoted
from boltzkit.io.lines import damaged_line, line_at
from boltzkit.io.rewriting import Splice, splice_text

_KIND = "Matrix Market"
_HEAD = re.compile(r"\s*+(?P<banner>.*+)(?:\s++%.*+)*+\s*+(?P<sizes>.*+)")
_WHOLE, _REAL = r"-?\d++", r"-?(?:(?:\d++\.?+\d*+|\.\d++)(?:e[-+]?\d++)?+|nan|inf(?:inity)?+)"
_VALUES = {"pattern": [], "integer": [_WHOLE], "unsigned-integer": [_WHOLE], "complex": [_REAL, _REAL]}


def load_matrix(text: str) -> Any:
    """An array, or a CSR matrix if the file lists coordinates."""
    from scipy.io import mminfo, mmread

    head = _HEAD.match(text)
    assert head
    if not head["banner"].startswith("%%MatrixMarket"):
        raise damaged_line(line_at(text, head.start("banner")), _KIND, "it must start with %%MatrixMarket")
    sizes_line = line_at(text, head.start("sizes"))
    if not re.fullmatch(r"\d{1,18}(\s+\d{1,18}){1,2}\s*", head["sizes"]):
        raise damaged_line(sizes_line, _KIND, f"{quoted(head['sizes'])} is not the matrix's size")
    # Blank lines take the comments' place, so that SciPy counts lines as the file does.
    top = head["banner"] + "\n" * (sizes_line - 1) + head["sizes"]
    with parsing(f"a {_KIND} file"):
        *shape, n_entries, layout, field, symmetry = mminfo(io.BytesIO(f"{top}\n".encode()))
        if 0 in shape or (symmetry != "general" and shape[0] != shape[1]):
            raise damaged_line(sizes_line, _KIND, f"a {symmetry} matrix cannot be {shape[0]:,} x {shape[1]:,}")
        if layout == "coordinate":
            limits.check_sparse(shape)
        elif symmetry != "general":
            n_entries = shape[0] * (shape[0] + (-1 if symmetry == "skew-symmetric" else 1)) // 2
        limits.check_array((n_entries,), 16)
        parts = [r"\d++"] * (2 * (layout == "coordinate")) + _VALUES.get(field, [_REAL])
        body = _checked_entries(text, head.end(), parts, n_entries)
        values = mmread(io.BytesIO(f"{top}{body}\n".encode()), spmatrix=False)
    return sparse.csr_matrix(values) if sparse.issparse(values) else values


def _checked_entries(text: str, start: int, parts: list[str], expected: int) -> str:
    """SciPy reads as much of a number as it can and drops the rest of the line, so 1,5 would be 1."""
    body = re.sub(r"\+(?<=\s\+)(?=[\d.])", "", text[start:])  # it does not take a plus sign
    entry = r"[ \t]++".join(parts)
    if odd := re.search(rf"\n(?![ \t]*+(?:{entry})?[ \t]*+$)(.*)", body, re.MULTILINE | re.IGNORECASE | re.ASCII):
        reason = f"{quoted(odd[1])} is not an entry of the kind that the first line declares"
        raise damaged_line(line_at(text, start) + line_at(body, odd.start()), _KIND, reason)
    if (found := body.count("\n") - len(re.findall(r"\n[ \t]*+$", body, re.MULTILINE))) != expected:
        raise Refusal(f"Line {line_at(text, start):,} declares {expected:,} entries, but {found:,} follow.")
    return body


def save_matrix(file: IO[bytes], values: Any) -> None:
    from scipy.io import mmwrite

    signed = values.astype(np.promote_types(values.dtype, np.int8))  # the standard has no unsigned field
    mmwrite(buffer := io.BytesIO(), signed, symmetry="general")  # SciPy seeks in its stream, which gzip does not allow
    file.write(buffer.getbuffer())


def write_back(source: Path, draft: Path, fills: Fills) -> None:
    splice_text(source, draft, functools.partial(_splices, fills))


def _splices(fills: Fills, text: str) -> Iterator[Splice]:
    """A symmetric file holds one cell of each pair, and takes the fill of that one."""
    head = _HEAD.match(text)
    assert head
    new = dict(zip(zip(fills.rows.tolist(), fills.columns.tolist(), strict=True), fills.values, strict=True))
    cells = _array_order(head["banner"].lower(), *map(int, head["sizes"].split()[:2]))
    for entry in re.compile(r"(?:(\d++)[ \t]++(\d++)[ \t]++)?(\S++)").finditer(text, head.end()):
        cell = (int(entry[1]) - 1, int(entry[2]) - 1) if entry[1] else next(cells)
        if cell in new:
            yield *entry.span(3), str(new[cell])


def _array_order(banner: str, height: int, width: int) -> Iterator[tuple[int, int]]:
    """Column by column; of a symmetric matrix, the lower triangle."""
    for column in range(width):
        first = 0 if "general" in banner else column + ("skew" in banner)
        yield from ((row, column) for row in range(first, height))
