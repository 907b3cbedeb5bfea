"""Aligned sequences as a table of sites, and the weights that even out a family of them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.compute.checks import SHARE
from boltzkit.io import limits
from boltzkit.io.data import Data, Like
from boltzkit.io.errors import Refusal, counted, quoted

PROTEIN, DNA, RNA = "ACDEFGHIKLMNPQRSTVWY-", "ACGT-", "ACGU-"
_NUCLEOTIDE_CODES = "ACGTUNRYKMSWBDHVX-?"
_CANONICAL = np.frombuffer(bytes(range(256)).upper().translate(bytes.maketrans(b".~", b"--")), np.uint8)


def aligned_letters(names: list[str] | None, sequences: Sequence[str], line_of: Callable[[int], int]) -> np.ndarray:
    """The letters as bytes, with a row for each sequence. `line_of` gives the line on which a row starts."""

    def place(row: int) -> str:
        return f"Line {line_of(row):,}: " + (f"sequence {quoted(names[row])}" if names else "the sequence")

    length = Counter(map(len, sequences)).most_common(1)[0][0]
    for row, sequence in enumerate(sequences):
        if not sequence or len(sequence) != length:
            others = f", and most have {length:,}. Align them first" if length else ""
            raise Refusal(f"{place(row)} has {counted(len(sequence), 'site')}{others}.")
    limits.check_columns(length)
    joined = "".join(sequences)
    if odd := re.search(r"[^A-Za-z.~*?-]", joined):
        row, site = divmod(odd.start(), length)
        raise Refusal(f"{place(row)} has {odd[0]!r} at site {site + 1:,}, which is not a residue.")
    return np.frombuffer(joined.encode(), np.uint8).reshape(-1, length)


def as_sites(letters: np.ndarray, names: list[str] | None, like: Like | None, notes: list[str]) -> Data:
    """A categorical column for each site."""
    letters = _CANONICAL[letters]
    if like is not None and len(like) != letters.shape[1]:
        raise Refusal(f"Its sequences have {counted(letters.shape[1], 'site')} and the model has {len(like):,}.")
    alphabet = _alphabet(letters, like)
    code_of = np.full(256, -1, np.int8)
    if alphabet != PROTEIN:
        code_of[list(b"TU")] = 3
    code_of[list(alphabet.encode())] = range(len(alphabet))
    codes, dtype = code_of[letters], pd.CategoricalDtype(list(alphabet))
    sites = list(like or (f"site{at + 1}" for at in range(codes.shape[1])))
    columns = (pd.Categorical.from_codes(column, dtype=dtype) for column in np.ascontiguousarray(codes.T))
    notes = [f"aligned {({PROTEIN: 'protein', DNA: 'DNA', RNA: 'RNA'})[alphabet]} sequences", *notes]
    if len(unknown := letters[codes < 0]):
        notes.append(f"read {', '.join(map(chr, np.unique(unknown)))} as missing ({counted(len(unknown), 'letter')})")
    return Data(pd.DataFrame(dict(zip(sites, columns, strict=True))), "sequences", None, None, names, True, notes)


def _alphabet(letters: np.ndarray, like: Like | None) -> str:
    known = {label for labels in (like or {}).values() for label in labels or ()}
    counts = np.bincount(letters[:: 1 + letters.size // 1_000_000].ravel(), minlength=256)
    residues = counts.sum() - counts[ord("-")]
    nucleic = counts[list(_NUCLEOTIDE_CODES.encode())].sum() == counts.sum()
    nucleic &= counts[list(b"ACGTUN")].sum() >= 0.75 * residues
    if not known:
        return PROTEIN if not nucleic else RNA if counts[ord("U")] > counts[ord("T")] else DNA
    alphabet = next((option for option in (DNA, RNA) if known <= set(option)), PROTEIN)
    if alphabet != PROTEIN and not nucleic:
        raise Refusal("It holds proteins, and the model was fitted to nucleotides.")
    return alphabet


def sequence_weights(values: Any, identity: float = 0.8, *, n_jobs: int | None = None) -> np.ndarray:
    """Weigh each sequence by one over the number of sequences like it, itself included.

    Parameters
    ----------
    values : DataFrame or array of shape (n_sequences, n_sites)
    identity : float
        The least share of equal sites that makes two sequences alike. Gaps and missing cells count as letters.
    n_jobs : int, optional
        Threads; every core by default.

    Returns
    -------
    ndarray of shape (n_sequences,)
        Its sum is the effective number of sequences.
    """
    from boltzkit.io.neighbours import count_neighbours

    SHARE.require("identity", identity)
    if np.ndim(values) != 2 or 0 in np.shape(values):
        raise ValueError("Weights need a table with a row for each sequence and a column for each site.")
    codes = [pd.factorize(site, use_na_sentinel=False)[0] for _, site in pd.DataFrame(values).items()]
    codes = [site.astype(np.min_scalar_type(site.max())) for site in codes]
    most_differences = int((1 - identity) * len(codes) + 1e-9)
    return 1 / count_neighbours(np.stack(codes, axis=1), most_differences, n_jobs)
