"""What a diagnosis consists of."""

import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal

Verdict = Literal["ok", "note", "problem", "skipped"]
WIDTH = 100


@dataclass(frozen=True)
class Finding:
    """The result of one check.

    Attributes
    ----------
    name : str
        One of likelihood, rival, gap, means, correlations, energy, classifier, adversarial, nearness, hidden, mixing.
    verdict : {"ok", "note", "problem", "skipped"}
        A note is worth knowing, and does not fail the model.
    summary : str
        What was measured, in words.
    advice : str
        What it means, and what to do.
    numbers : dict
    columns : list
        For the classifier, the columns that give samples away.
    """

    name: str
    verdict: Verdict
    summary: str
    advice: str
    numbers: dict[str, float]
    columns: list[Any] = field(default_factory=list)

    def __str__(self) -> str:
        head = f"{self.verdict.upper() if self.verdict == 'problem' else self.verdict:9}{self.name:14}"
        text = f"{self.summary} {self.advice}"
        return textwrap.fill(text, WIDTH, initial_indent=head, subsequent_indent=" " * len(head))


def needs_training_rows(name: str) -> Finding:
    return Finding(name, "skipped", "This check needs the training rows.", "Give them too.", {})


def needs_more_rows(name: str) -> Finding:
    return Finding(name, "skipped", "There are too few rows to compare.", "Give more.", {})
