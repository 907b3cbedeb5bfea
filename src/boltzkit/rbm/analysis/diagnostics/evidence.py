"""The rows that the checks compare: data and samples, as the model's visible units."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from boltzkit.compute.random import generator, root_key
from boltzkit.rbm.analysis.diagnostics.overlap import fresh_rows, row_hashes
from boltzkit.rbm.analysis.reseeding import reseeded
from boltzkit.rbm.data.rows import Rows, binarised, split_weights
from boltzkit.rbm.data.table import Table
from boltzkit.rbm.estimator import RBM

_CELLS, _LEAST_ROWS, _MOST_ROWS = 10_000_000, 200, 2000
_COMPONENTS = 4
LEAST_TO_TELL_APART = 30
_DISTANCE_SCALES = {"categorical": 0.5**0.5, "spin": 0.5}  # two labels differ in two units, and two spins by 2


@dataclass
class Evidence:
    """Units come in the model's own order. Gaussian ones are standardised, and NaN marks a gap."""

    model: RBM
    twin: RBM
    """Makes the draws."""
    key: int
    test: Table
    train: Table | None
    reference: Table
    """The rows that samples should resemble: some training rows if there are any, or else some test rows."""
    samples: Any
    train_weight: Any

    @classmethod
    def gather(
        cls, model: RBM, X_test: Any, X_train: Any, train_weight: Any, n_samples: int | None, random_state: Any
    ) -> Evidence:
        key, test = root_key(random_state), model._read(X_test)[1]
        train = None if X_train is None else model._read(X_train)[1]
        if train:
            types = list(model.visible_.values())
            seen, numbers = row_hashes(train, types), split_weights(train_weight, train.n_rows)[0]
            test = test.select(fresh_rows(row_hashes(test, types), seen if numbers is None else seen[numbers]))
        size = affordable_rows(model)
        if train_weight is None:
            reference = some_of(train or test, size, key)
        elif train is None:
            raise ValueError("train_weight needs X_train.")
        else:
            reference = _by_weight(train, train_weight, size, key)
        twin = reseeded(model, key)
        samples = twin.sample(size // 2 if n_samples is None else n_samples)
        return cls(model, twin, key, test, train, reference, samples, train_weight)

    @property
    def encoding(self) -> Any:
        return self.model._current().encoding

    def rows(self, table: Any) -> Rows:
        return self.model._read(table.source if isinstance(table, Table) else table)[2]

    def units(self, table: Any) -> np.ndarray:
        """Grey values become bits, as the model's samples are."""
        return binarised(self.encoding.layer, self.rows(table).take(slice(None))).astype(np.float32)

    @functools.cached_property
    def data_units(self) -> np.ndarray:
        return self.units(self.reference)

    @functools.cached_property
    def sample_units(self) -> np.ndarray:
        return self.units(self.samples)

    @functools.cached_property
    def held_out_units(self) -> np.ndarray:
        """Some test rows, which samples of a perfect model could not be told from."""
        return self.completed(some_of(self.test, affordable_rows(self.model), self.key))

    def completed(self, table: Table) -> np.ndarray:
        """The units, with each gap drawn from the model.

        Where gaps fall often depends on the known cells, so gaps put into samples at random would give them away.
        """
        return self.units(self.twin.impute(table.source, n_draws=1)[0] if self.rows(table).has_gaps else table)

    @property
    def is_too_few_to_tell_apart(self) -> bool:
        return min(self.test.n_rows, len(self.sample_units)) < LEAST_TO_TELL_APART

    def free_energies(self, units: np.ndarray) -> np.ndarray:
        """Of rows without gaps, up to a constant."""
        model = self.model._current().model
        return np.asarray(model.free_energy(model.visible.states_of(units)))

    def placed(self, units: np.ndarray) -> np.ndarray:
        """As points, whose squared distance counts each bit, spin or label that differs as 1."""
        blocks = self.encoding.layer.blocks
        scales = np.repeat([_DISTANCE_SCALES.get(block.name, 1) for block in blocks], [block.size for block in blocks])
        return (np.nan_to_num(units - self.centre) * scales).astype(np.float32)

    def samples_with_gaps_of(self, units: np.ndarray) -> np.ndarray:
        """Gaps add noise to every statistic, so both sides of a comparison must have them."""
        donors = generator(self.key, "gaps").integers(len(units), size=len(self.sample_units))
        return np.where(np.isnan(units[donors]), np.float32(np.nan), self.sample_units)

    @functools.cached_property
    def centre(self) -> np.ndarray:
        return known_means(self.data_units)

    @functools.cached_property
    def _directions(self) -> np.ndarray:
        centred = np.nan_to_num(self.data_units - self.centre)
        seed = generator(self.key, "pca").integers(2**32)
        return np.asarray(randomized_svd(centred, _COMPONENTS, random_state=seed)[2].T)

    def project(self, units: np.ndarray) -> np.ndarray:
        """Onto the data's first principal components."""
        return np.nan_to_num(units - self.centre) @ self._directions

    def unit_name(self, unit: int) -> str:
        return self.model.unit_names_[int(np.flatnonzero(self.encoding.public_order == unit)[0])]


def affordable_rows(model: RBM, most: int = _MOST_ROWS) -> int:
    """How many to hold as units at once."""
    return int(np.clip(_CELLS / len(model.intercept_visible_), _LEAST_ROWS, most))


def known_means(units: np.ndarray) -> np.ndarray:
    """Zero for a unit that is never known."""
    return (np.nansum(units, 0, np.float64) / np.maximum(np.sum(~np.isnan(units), 0), 1)).astype(np.float32)


def known_spreads(units: np.ndarray) -> np.ndarray:
    return np.sqrt(known_means((units - known_means(units)) ** 2))


def some_of(table: Table, size: int, key: int) -> Table:
    """Rows in random order, since files are often sorted."""
    return table.select(generator(key, "rows").choice(table.n_rows, min(size, table.n_rows), replace=False))


def _by_weight(table: Table, weight: Any, size: int, key: int) -> Table:
    numbers, weights = split_weights(weight, table.n_rows)
    assert weights is not None
    size = min(size, round(weights.sum() ** 2 / np.sum(weights**2)))
    return table.select(
        generator(key).choice(table.n_rows if numbers is None else numbers, size, p=weights / weights.sum())
    )
