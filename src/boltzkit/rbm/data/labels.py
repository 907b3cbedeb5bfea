"""Labels and column names as JSON, which has only text, numbers and truth values."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd


def _timestamp(label: pd.Timestamp) -> list[Any]:
    zone = getattr(label.tz, "key", None)  # a named zone; a fixed offset is in the text
    return [label.isoformat(), label.unit, zone]


def _from_timestamp(value: list[Any]) -> pd.Timestamp:
    label = pd.Timestamp(value[0]).as_unit(value[1])
    return label.tz_convert(value[2]) if value[2] else label


# A subclass comes before its parent.
_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, lambda label: list(map(to_json, label)), lambda value: tuple(map(from_json, value))),
    "interval": (
        pd.Interval,
        lambda label: [to_json(label.left), to_json(label.right), label.closed],
        lambda value: pd.Interval(from_json(value[0]), from_json(value[1]), value[2]),
    ),
    "period": (
        pd.Period,
        lambda label: [label.ordinal, label.freqstr],
        lambda value: pd.Period(ordinal=value[0], freq=value[1]),
    ),
    "timestamp": (datetime.datetime, lambda label: _timestamp(pd.Timestamp(label)), _from_timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda label: pd.Timedelta(label).isoformat(), pd.Timedelta),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def to_json(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if label is None or isinstance(label, str | int | float):
        return label
    for name, (kind, write, _) in _TYPES.items():
        if isinstance(label, kind):
            return {"type": name, "value": write(label)}
    raise ValueError(f"A model file cannot hold the label {label!r}. Turn its column into text, and train again.")


def from_json(label: Any) -> Any:
    return _TYPES[label["type"]][2](label["value"]) if isinstance(label, dict) else label
