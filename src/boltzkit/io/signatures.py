"""Recognises formats of text by the head of a file."""

import re
from pathlib import Path

from boltzkit.io.errors import parsing
from boltzkit.io.text import open_bytes

_HEAD_BYTES = 2**18
_LIBSVM_LINES = 5
_SEQUENCE = re.compile(r"[A-Za-z.-]{10,}")  # shorter words of one length may well be a column of labels
_SIGNATURES = re.compile(
    r"""\s*+(?:(?P<clustal>CLUSTALW?[ \n]|(?:MUSCLE|PROBCONS|MSAPROBS|Kalign)[ ].*alignment)
        |(?P<stockholm>\#[ ]STOCKHOLM[ ]\d)
        |(?P<fasta>(?:[#;].*+\n)*+>.*+\n[A-Za-z.-]++[ ]*+$)
        |(?P<vcf>\#\#fileformat=VCF)
        |(?P<mtx>%%MatrixMarket)
        |(?P<arff>(?:%.*+\s++)*+(?i:@relation)[ \t])
        |(?P<jsonl>(?:\{[ ]*+"[^"\n]*+"[ ]*+:|\[[^],\n]*+,)(?:.*[]}][ \t]*+\n\s*+[{[]|[^{}[\n]*+(?:\}\s*+)?\Z)))""",
    re.VERBOSE | re.MULTILINE,
)
_LIBSVM_LINE = re.compile(r"[-+\d.,eE]++(?:\s++qid:\d++)?(?P<pairs>(?:\s++\d++:[-+.\w]++)*+)")
_CLOCK_TIME = re.compile(r"\d\d?:[0-5]\d")


def sniff_format(path: Path) -> str | None:
    with parsing("a gzip file"), open_bytes(path) as file:
        head = file.read(_HEAD_BYTES)
    # Signatures are ASCII, which is left of any encoding once its byte order mark and zeros are gone.
    text = re.sub(r"\r\n?", "\n", head.replace(b"\0", b"").decode("ascii", "ignore"))
    if found := _SIGNATURES.match(text):
        return found.lastgroup
    if len(head) == _HEAD_BYTES:  # the last word may be cut
        text = text[: max(text.rfind(" "), text.rfind("\n"), 0)]
    lines = [line for line in (line.partition("#")[0].strip() for line in text.split("\n")) if line]
    if len(lines) > 1 and all(len(line) == len(lines[0]) and _SEQUENCE.fullmatch(line) for line in lines):
        return "aln"
    return "libsvm" if _is_libsvm(lines[:_LIBSVM_LINES]) else None


def _is_libsvm(lines: list[str]) -> bool:
    """A table of numbers beside times of day, or beside one column of ratios, is not."""
    matches = [_LIBSVM_LINE.fullmatch(line) for line in lines]
    rows = [match["pairs"].split() for match in matches if match]
    return all(matches) and any(len(pairs) > 1 and not all(map(_CLOCK_TIME.fullmatch, pairs)) for pairs in rows)
