"""A data file as the commands see it: in memory or left on disk, and in the form that a model knows."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boltzkit import io
from boltzkit.cli.common import say
from boltzkit.cli.reading import Reading
from boltzkit.cli.work import pixels
from boltzkit.compute.arrays import dense
from boltzkit.io import matching
from boltzkit.io.cells import respell
from boltzkit.io.errors import counted, naming
from boltzkit.io.formats import format_of
from boltzkit.io.libsvm import FIRST_INDEX_NOTES
from boltzkit.rbm.analysis.diagnostics.overlap import row_hashes
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.train import stream

_GLIMPSES, _CELLS_A_GLIMPSE = 8, 250_000
_SPLIT = re.compile("train(ing)?|test(ing)?|val(id(ation)?)?")


@dataclass
class Schema:
    """What a model expects of a file."""

    types: Mapping[Any, str]
    labels: Mapping[Any, list[Any]]
    pixel_scale: int = 1
    conventions: Mapping[str, Any] = field(default_factory=dict)
    """As `Input.conventions`, of the training file."""
    image_shape: tuple[int, ...] | None = None

    @classmethod
    def of(cls, model: Any) -> Schema:
        if hasattr(model, "rbm_"):  # a classifier, whose last column is the label
            return cls(dict(list(model.rbm_.visible_.items())[:-1]), dict(list(model.rbm_.labels_.items())[:-1]))
        if hasattr(model, "visible_"):
            notes = model.notes_
            layout = notes.get("pixel_scale", 1), notes.get("conventions", {}), notes.get("image_shape")
            return cls(model.visible_, model.labels_, *layout)
        names = list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
        return cls(dict.fromkeys(names, "number"), {})

    @property
    def is_named(self) -> bool:
        return list(self.types) != list(range(len(self.types)))

    @property
    def like(self) -> dict[Any, Any]:
        """The columns that a file must have. Where they have names, it can do without the ignored ones."""
        needed = (name for name, kind in self.types.items() if kind != "ignore" or not self.is_named)
        return {name: () if self.types[name] == "ignore" else self.labels.get(name) for name in needed}

    def order_of(self, path: Path) -> str:
        """Files in the training file's format, read or written, have its order of pixels."""
        return "F" if self.conventions.get("column_major_format") == _family(path) else "C"


@dataclass
class Input:
    """`data.values` is a `RowSource` if the file is too large to load."""

    path: Path
    data: io.Data
    schema: Schema | None = None
    pixel_scale: int = 1
    gave_schema: bool = False
    """Whether the schema was drawn from this file, which then needs no matching."""
    conventions: Mapping[str, Any] = field(default_factory=dict)
    """What placed this file's columns, and a later file would not show: its order of pixels, or its first index."""

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.data.values, io.RowSource)

    @property
    def n_rows(self) -> int:
        return int(self.data.values.shape[0])

    def glimpse(self) -> Any:
        """Some rows from all along the file; only the first of a table, which may be slow to seek in."""
        values, size = self.data.values, max(2, _CELLS_A_GLIMPSE // self.data.values.shape[1])
        if not isinstance(values[:1], np.ndarray):
            return values[:size]
        starts = range(0, self.n_rows, max(size, self.n_rows // _GLIMPSES))
        return np.concatenate([values[start : start + size] for start in starts])

    @functools.cached_property
    def hashes(self) -> np.ndarray:
        """Of each row's modelled cells."""
        assert self.schema
        types = list(self.schema.types.values())
        return np.concatenate([row_hashes(Table(piece), types) for piece in self.pieces()])

    @property
    def order(self) -> np.ndarray:
        """The rows' numbers, in an order that their content fixes."""
        return np.argsort(self.hashes, kind="stable")

    @functools.cached_property
    def fingerprint(self) -> str:
        """Tells whether a later command was given the same rows, in whatever format and order."""
        return f"{self.n_rows}:{hashlib.sha256(np.sort(self.hashes).astype('<u8').tobytes()).hexdigest()}"

    def has_fingerprint(self, known: str) -> bool:
        return known.startswith(f"{self.n_rows}:") and known == self.fingerprint  # most files need no hashing

    def is_training_data_of(self, model: Any) -> bool:
        return self.has_fingerprint(model.notes_.get("fingerprint", ""))

    def was_once_training_data_of(self, model: Any) -> bool:
        """Before training went on with other rows."""
        return any(map(self.has_fingerprint, model.notes_.get("earlier_fingerprints", ())))

    def was_seen_by(self, model: Any) -> bool:
        return self.is_training_data_of(model) or self.was_once_training_data_of(model)

    def held_out_by(self, model: Any) -> np.ndarray:
        """The numbers of the rows that `train` set aside, in order."""
        is_known = self.is_training_data_of(model)
        return np.sort(self.order[model.notes_["held_out_ranks"]]) if is_known else np.empty(0, int)

    @property
    def name(self) -> str:
        return self.path.name + f", key {self.data.key!r}" * bool(self.data.key)

    def pieces(self) -> Iterator[Any]:
        """All rows in order, ready for the model."""
        return map(self.prepared, stream.pieces_of(self.data.values) if self.is_streamed else [self.data.values])

    def pieces_of(self, rows: np.ndarray) -> Iterator[Any]:
        """As `pieces`, with only these rows. Their numbers must be in order."""
        start = 0
        for piece in self.pieces():
            if len(inside := rows[slice(*np.searchsorted(rows, [start, start + piece.shape[0]]))]):
                yield stream.take(piece, inside - start)
            start += piece.shape[0]

    def prepared(self, values: Any) -> Any:
        """Some of the file's rows with the model's columns, labels and scale."""
        if (schema := self.schema) and not self.gave_schema:
            if isinstance(values, pd.DataFrame):
                values = self._matched(values, schema) if self.is_streamed else values
            elif schema.is_named:
                values = pd.DataFrame(dense(values), columns=list(schema.like))
            if schema.is_named and values.shape[1] < len(schema.types):
                values = values.reindex(columns=list(schema.types))
        return pixels.scaled_down(values, self.pixel_scale)

    def _matched(self, piece: pd.DataFrame, schema: Schema) -> pd.DataFrame:
        with naming(self.path):
            piece = matching.select(io.Data(piece, "table", has_header=True), schema.like).values.copy(deep=False)
        for name, known in schema.labels.items():
            codes, found = pd.factorize(piece[name])
            piece[name] = np.array([*respell(found.tolist(), known), None], object)[codes]
        return piece


def open_input(
    path: Path,
    reading: Reading,
    prefer: str,
    schema: Schema | None = None,
    *,
    labels: Collection[str] = (),
    may_stream: bool = True,
) -> Input:
    """Read a file, and say what it holds."""
    options = reading._asdict() | _layout(path, reading, schema or Schema({}, {}))
    source = io.open_rows(path, key=reading.key, prefer=prefer) if may_stream and options["order"] == "C" else None
    if source is not None and stream.is_large(source):
        is_table = isinstance(source[0:0], pd.DataFrame)
        kind = "table" if is_table else "images" if source.image_shape else "array"
        notes = ["too large to load, so it is read in pieces"]
        data = io.Data(source, kind, source.key, source.image_shape, None, is_table, notes, path.name)
    else:
        data = io.read(path, prefer=prefer, like=schema.like if schema else None, labels=labels, **options)
    say(f"Read {data.description}.")
    found = Input(path, data, conventions=_conventions(path, data, options["order"]))
    if schema is not None:
        return _fitted_to(found, schema)
    shape = reading.image_shape
    if shape and not reading.order and pixels.look_column_major(found.glimpse(), pixels.parse_shape(shape)):
        say("The pixels seem to run column by column, as MATLAB flattens images. If so, pass --order F.")
    return found


def _conventions(path: Path, data: io.Data, order: str) -> dict[str, Any]:
    zero_based = next((FIRST_INDEX_NOTES[note] for note in data.notes if note in FIRST_INDEX_NOTES), None)
    return {"zero_based": zero_based, "column_major_format": _family(path) if order == "F" else None}


def _family(path: Path) -> str:
    return format_of(path) or "txt"


def _layout(path: Path, reading: Reading, schema: Schema) -> dict[str, Any]:
    """The options of `read` that place the cells as the model has them."""
    order = (reading.order or schema.order_of(path)).upper()
    shape = pixels.parse_shape(reading.image_shape) if reading.image_shape else schema.image_shape
    has_bits = any(kind in ("bernoulli", "spin") and name not in schema.labels for name, kind in schema.types.items())
    return {
        "order": order,
        "image_shape": shape if order == "F" else None,
        "zero_based": schema.conventions.get("zero_based"),
        "haplotypes": has_bits or None,
    }


def other_split(found: Input, *splits: str) -> str | None:
    """The key of the file's array for the first of these splits that it has, such as x_train beside x_test."""
    own = found.data.key or ""
    for key in (_SPLIT.sub(split, own) for split in splits):
        with contextlib.suppress(io.FileError):
            if key != own and (io.open_rows(found.path, key=key) or io.read(found.path, key=key)):
                return key
    return None


def similarity_weights(found: Input, rows: Any, identity: float | None) -> np.ndarray | None:
    if identity is None:
        return None
    if found.is_streamed or sparse.issparse(rows):
        raise ValueError("--weigh-similar needs an alignment or a table that fits in memory.")
    weights = io.sequence_weights(rows, identity)
    say(f"Weighed by similarity, {counted(len(weights), 'row')} count as {weights.sum():,.0f}.")
    return weights


def _fitted_to(found: Input, schema: Schema) -> Input:
    if found.data.kind != "table" and (width := found.data.values.shape[1]) != len(schema.like):
        raise ValueError(f"{found.path} has {counted(width, 'column')}, and the model has {len(schema.like):,}.")
    scale = schema.pixel_scale
    if scale != 1 and not pixels.exceeds_one(found.glimpse()):
        say("Its values lie between 0 and 1 already, so they are not divided.")
        scale = 1
    return replace(found, schema=schema, pixel_scale=scale)
