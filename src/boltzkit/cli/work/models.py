"""Opens models' files, and puts a model into words."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import boltzkit
from boltzkit.compute.device import find_device
from boltzkit.io.errors import counted, listed
from boltzkit.rbm.estimator import RBM

_MOST_COLUMNS_LISTED = 40


def open_model(path: Path, threads: int | None = None, device: str = "cpu") -> Any:
    """Any kind of model, set to run here and not as it did where it was trained."""
    find_device(device)
    model = boltzkit.load(path)
    here = {"n_jobs": threads, "device": device, "verbose": 0}
    return model.set_params(**{name: value for name, value in here.items() if name in model.get_params()})


def open_rbm(path: Path, command: str, threads: int | None = None, device: str = "cpu") -> RBM:
    model = open_model(path, threads, device)
    if not isinstance(model, RBM):
        raise ValueError(
            f"{path} holds an {type(model).__name__}, and {command} needs an RBM that models whole rows. "
            "The commands info and transform take this file."
        )
    return model


def model_line(model: RBM) -> str:
    hidden = counted(model.n_components_, f"{model.hidden_} hidden unit")
    return f"{hidden}, {counted(model.n_iter_, 'epoch')}" if model.history_ else hidden


def is_finished(model: RBM) -> bool:
    """Whether training reached the end of its plan."""
    return model._is_finished()


def type_lines(types: Mapping[Any, str], labels: Mapping[Any, list[Any]]) -> list[str]:
    """A line for each column of a narrow table, and otherwise for each type."""
    counts = Counter(types.values())
    if len(types) > _MOST_COLUMNS_LISTED or (len(counts) == 1 and (not labels or len(types) > 10)):
        if len(counts) == 1:
            return [f"  {next(iter(counts))}: all {counted(len(types), 'column')}"]
        members = {kind: [name for name in types if types[name] == kind] for kind in counts}
        return [f"  {kind}: {counted(len(names), 'column')} ({listed(names)})" for kind, names in members.items()]
    names = {name: str(name) if str(name).isprintable() else repr(name) for name in types}
    width = max(map(len, names.values()))
    return [
        f"  {names[name]:{width}}  {kind}" + (f" ({listed(labels[name], 4)})" if name in labels else "")
        for name, kind in types.items()
    ]


def find_column(name: str, names: list[Any], option: str) -> Any:
    """The column that a name on the command line means. Columns without names are numbered from 0."""
    by_text = {str(each): each for each in names}
    if name not in by_text:
        raise ValueError(f"{option} names the column {name!r}, but the columns are {listed(names, 12)}.")
    return by_text[name]
