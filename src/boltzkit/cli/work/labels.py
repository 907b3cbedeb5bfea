"""Labels that training did not see."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.cli.common import say
from boltzkit.compute.arrays import dense
from boltzkit.io.errors import counted, listed


def unseen_labels(values: Any, labels: Mapping[Any, list[Any]]) -> dict[Any, np.ndarray]:
    """For each column that has labels outside the known ones, the rows that have them."""
    frame = pd.DataFrame(dense(values) if labels else None)
    strange = {name: (frame[name].notna() & ~frame[name].isin(known)).to_numpy() for name, known in labels.items()}
    return {name: rows for name, rows in strange.items() if rows.any()}


def without_unseen(values: Any, labels: Mapping[Any, list[Any]], may_skip: bool) -> Any:
    """Refuse labels that training did not see, or make gaps of them."""
    if not (unseen := unseen_labels(values, labels)):
        return values
    frame = pd.DataFrame(dense(values)).copy(deep=False)
    if not may_skip:
        name, rows = next(iter(unseen.items()))
        raise ValueError(
            f"Column {name!r} has {listed(frame[name][rows].unique().tolist())}, which training did not see. "
            "Pass --skip-unseen to count such cells as missing."
        )
    count = sum(int(rows.sum()) for rows in unseen.values())
    say(f"Counted {counted(count, 'cell')} as missing, for labels that training did not see, in {listed(unseen)}.")
    for name, rows in unseen.items():
        frame[name] = frame[name].mask(rows)
    return frame
