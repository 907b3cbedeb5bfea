"""Turns visible units back into the user's columns, as the numbers of `Cells`."""

import functools
from dataclasses import dataclass

import numpy as np

from boltzkit.compute.random import generator
from boltzkit.rbm.data.container import Cells
from boltzkit.rbm.data.encoding import Encoding


@dataclass(frozen=True)
class Decoder:
    """Gaussian units come divided by `sigma`, as the model has them."""

    encoding: Encoding
    sigma: np.ndarray

    def means(self, means: np.ndarray) -> np.ndarray:
        """Each column's mean, or its likeliest label."""
        numbers = self._unbinned(means)
        for column, bins in self.encoding.bins.items():
            numbers[:, column] = means[:, self.encoding.one_hot[column]] @ bins.means
        return numbers

    def guesses(self, means: np.ndarray) -> np.ndarray:
        """The best among the values that each column can take."""
        numbers = np.array(self.means(means))
        for block, span in self.encoding.layer.placed:
            if block.values and len(columns := self.encoding.plain[span]):
                values = np.array(block.values)
                numbers[:, columns] = values[np.searchsorted((values[:-1] + values[1:]) / 2, numbers[:, columns])]
        return self._rounded(numbers)

    def draws(self, states: np.ndarray, *stream: int) -> np.ndarray:
        """A binned column's place inside its bin comes from the named random stream."""
        numbers, bins = self._unbinned(states), self.encoding.bins
        for column in bins:
            numbers[:, column] = bins[column].draw(numbers[:, column].astype(int), generator(*stream, column))
        return numbers if self.encoding.is_verbatim else self._rounded(numbers)

    def cells(self, numbers: np.ndarray, are_means: bool = False) -> Cells:
        return Cells(numbers, self._labels, self.encoding.types == "categorical" if are_means else self._are_whole)

    @functools.cached_property
    def _are_whole(self) -> np.ndarray:
        blocks = self.encoding.layer.blocks
        counted = [block.name for block in blocks if block.values and not np.mod(block.values, 1).any()]
        return self.encoding.whole | np.isin(self.encoding.types, counted)

    @functools.cached_property
    def _labels(self) -> dict[int, np.ndarray]:
        return {
            column: np.array(labels, object if any(isinstance(label, str) for label in labels) else None)
            for column, labels in self.encoding.labels.items()
        }

    def _unbinned(self, units: np.ndarray) -> np.ndarray:
        """A one-hot column gets the position of its largest unit."""
        encoding, span = self.encoding, self.encoding.gaussian
        if encoding.is_verbatim:
            return units
        real, columns = units[:, span] * self.sigma[span], encoding.plain[span]
        if encoding.whitener is not None:
            real = np.linalg.solve(encoding.whitener, real.T).T
        real *= encoding.spread[columns]
        real += encoding.centre[columns]
        if len(columns) == len(encoding.types):
            return np.asarray(real)
        numbers = np.full((len(units), len(encoding.types)), np.nan, order="F")
        numbers[:, encoding.plain] = units[:, : len(encoding.plain)]
        numbers[:, columns] = real
        if encoding.one_hot:
            numbers[:, list(encoding.one_hot)] = encoding.categorical.largest(units[:, len(encoding.plain) :])
        return numbers

    def _rounded(self, numbers: np.ndarray) -> np.ndarray:
        encoding = self.encoding
        if (rounded := encoding.whole | (encoding.decimals > 0)).any():
            scale = 10.0 ** encoding.decimals[rounded]
            numbers[:, rounded] = np.rint(numbers[:, rounded] * scale) / scale
        return np.clip(numbers, encoding.low, encoding.high) if np.isfinite(encoding.low).any() else numbers
