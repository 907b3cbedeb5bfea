"""Log-likelihoods of rows, beside those under independent columns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from boltzkit.cli.common import say
from boltzkit.io.errors import counted
from boltzkit.rbm.estimator import RBM
from boltzkit.rbm.inference.partition import LogPartition


@dataclass
class Scores:
    model: np.ndarray
    baseline: np.ndarray
    """NaN for a model that was not trained here."""
    log_partition: LogPartition

    @classmethod
    def of(cls, model: RBM, pieces: Iterable[Any]) -> Scores:
        if model._current().log_partition is None:
            say("Working out log Z.")
        own, baseline = [], []
        for piece in pieces:
            own.append(model.score_samples(piece))
            baseline.append(model.baseline_score_samples(piece) if model._record else own[-1] * np.nan)
        return cls(np.concatenate(own), np.concatenate(baseline), model.log_partition())

    @property
    def standard_error(self) -> float:
        """Of the mean, from the choice of rows and from log Z."""
        by_rows = self.model.std(ddof=1) / np.sqrt(len(self.model)) if len(self.model) > 1 else 0
        return float(np.hypot(by_rows, self.log_partition.standard_error))

    def facts(self) -> dict[str, Any]:
        return {
            "log_likelihood": self.model.mean(),
            "standard_error": self.standard_error,
            "baseline": self.baseline.mean(),
            "n_scored": len(self.model),
            "log_partition": asdict(self.log_partition),
        }

    def lines(self, rows: str) -> list[str]:
        """`rows` says which they are, as in "held-out row"."""
        mean, baseline = self.model.mean(), self.baseline.mean()
        lines = [
            f"Log-likelihood of {counted(len(self.model), rows)}, in nats a row (higher is better):",
            f"  model                {mean:9.2f} ± {self.standard_error:.2f}",
        ]
        if not np.isnan(baseline):
            lines.append(f"  independent columns  {baseline:9.2f}")
        if mean < baseline:
            lines.append("The model does worse than independent columns. `boltzkit report` helps to find out why.")
        return lines


def log_partition_line(found: LogPartition) -> str:
    if found.exact:
        return f"log Z is {found.value:.2f} (exact)."
    doubt = "" if found.settled else "; unsettled"
    ends = f"forward {found.forward:.2f}, reverse {found.reverse:.2f}{doubt}"
    return f"log Z is {found.value:.2f} ± {found.standard_error:.2f} (annealed: {ends})."
