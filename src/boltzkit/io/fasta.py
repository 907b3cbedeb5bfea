"""Aligned FASTA, A2M and A3M."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from boltzkit.io.data import Data, Fills, Like, writer_of_copies
from boltzkit.io.errors import Refusal, counted, quoted
from boltzkit.io.lines import line_at
from boltzkit.io.rewriting import Splice, splice_text
from boltzkit.io.sequences import DNA, RNA, aligned_letters, as_sites

_STRUCTURE = re.compile(r"(ss|sa|aa)_(dssp|pred|conf)\b")  # what HH-suite adds to an alignment
_INSERTION = re.compile("[a-z.]+")


class _Record(NamedTuple):
    name: str
    start: int
    """Of the text below the name."""
    end: int


def read_fasta(path: Path, text: str, like: Like | None, has_insertions: bool) -> Data:
    """In A2M and A3M, lower case and dots are insertions, which lie outside the alignment."""
    text = _without_comments(text)
    records, n_structures = _records(text)
    sequences = ["".join(text[record.start : record.end].split()).removesuffix("*") for record in records]
    if has_insertions or len(set(map(len, sequences))) > 1:
        matches = [_INSERTION.sub("", sequence) for sequence in sequences]
        if has_insertions := has_insertions or (len(set(map(len, matches))) == 1 and matches[0].isupper()):
            sequences = matches
    names = [record.name for record in records]
    letters = aligned_letters(names, sequences, lambda row: line_at(text, records[row].start))
    notes = [f"skipped {counted(n_structures, 'structure record')}"] * bool(n_structures)
    data = as_sites(letters, names, like, notes)
    fill = functools.partial(_write_back, has_insertions, _base_three(letters, data))
    return replace(data, write_back=writer_of_copies(path, fill))


def _without_comments(text: str) -> str:
    """Everything else keeps its place."""
    return re.sub(r"\n[;#].*", lambda comment: "\n".ljust(len(comment[0])), "\n" + text)[1:]


def _records(text: str) -> tuple[list[_Record], int]:
    """The sequences, and the number of structure records beside them."""
    heads = list(re.finditer(r"^[ \t]*+>(.*)", text, re.MULTILINE))
    start = len(text) - len(text.lstrip())
    if not heads or heads[0].start() > start:
        raise Refusal(f"It is not FASTA: line {line_at(text, start):,} must be a name, such as >first.")
    ends = [*(head.start() for head in heads[1:]), len(text)]
    records = [_Record(head[1].strip(), head.end(), end) for head, end in zip(heads, ends, strict=True)]
    if not (sequences := [record for record in records if not _STRUCTURE.match(record.name)]):
        raise Refusal("It has structure records, but no sequence.")
    return sequences, len(records) - len(sequences)


def _base_three(letters: np.ndarray, data: Data) -> dict[str, str]:
    """Thymine and uracil are one label, which the file may spell otherwise than the model."""
    if len(data.values.dtypes.iloc[0].categories) != len(DNA):
        return {}
    used = [base for base in "TU" if np.isin(letters, list((base + base.lower()).encode())).any()]
    return dict.fromkeys("TU", used[0]) if len(used) == 1 else {}


def _write_back(has_insertions: bool, respelled: dict[str, str], source: Path, draft: Path, fills: Fills) -> None:
    site = re.compile(r"[^\sa-z.]" if has_insertions else r"\S")

    def splices(text: str) -> Iterator[Splice]:
        text = _without_comments(text)
        records = _records(text)[0]

        @functools.lru_cache(1)
        def places(row: int) -> list[int]:
            return [match.start() for match in site.finditer(text, records[row].start, records[row].end)]

        for row, column, letter in sorted(zip(*(part.tolist() for part in fills), strict=True)):
            at, letter = places(row)[column], respelled.get(letter, letter)
            yield at, at + 1, letter.lower() if text[at].islower() else letter

    splice_text(source, draft, splices)


def fasta_text(frame: pd.DataFrame, names: Sequence[str] | None) -> str:
    cells = frame.to_numpy(object, na_value=None)
    letters = set(pd.unique(cells.ravel())) - {None}
    if odd := [cell for cell in letters if not (isinstance(cell, str) and re.fullmatch("[A-Za-z*.-]", cell))]:
        raise Refusal(f"FASTA holds one letter a column, and this has {quoted(odd[0])}. Use .csv.")
    cells = np.where(pd.isna(cells), "N" if letters <= set(DNA + RNA) else "X", cells)
    names = names or [f"sequence{at + 1}" for at in range(len(frame))]
    return "".join(f">{' '.join(name.splitlines())}\n{''.join(row)}\n" for name, row in zip(names, cells, strict=True))
