"""What a diagnosis consists of."""

import textwrap
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "note", "problem", "skipped"]
SURE = 3
"""The standard errors by which a difference must pass its threshold."""
_WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """The result of one check.

    Attributes
    ----------
    name : {"likelihood", "gap", "means", "correlations", "nearness", "hidden", "mixing"}
    verdict : {"ok", "note", "problem", "skipped"}
        A note is worth knowing, and is no fault of the model.
    summary : str
        What was measured, in words.
    advice : str
        What it means, and what to do.
    numbers : dict
    """

    name: str
    verdict: Verdict
    summary: str
    advice: str
    numbers: dict[str, float]

    def __str__(self) -> str:
        head = f"{self.verdict.upper() if self.verdict == 'problem' else self.verdict:9}{self.name:14}"
        text = f"{self.summary} {self.advice}"
        return textwrap.fill(text, _WIDTH, initial_indent=head, subsequent_indent=" " * len(head))


def needs_training_rows(name: str) -> Finding:
    return Finding(name, "skipped", "This check needs the training rows.", "Give them too.", {})
