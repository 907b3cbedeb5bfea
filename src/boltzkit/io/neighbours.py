"""Counts the rows within a Hamming distance of each row, comparing 64 sites at a time."""

import threading
from typing import Any

import numpy as np

from boltzkit.compute.jit import kernel
from boltzkit.compute.simd import count_ones
from boltzkit.compute.threads import count_threads, for_each_slice

_PLANES = 5  # the bits of a code that one pass compares: enough for proteins
_TILE = 256


@kernel
def _compare_tile(tiles: Any, copies: Any, own: int, most: int, differ: Any, distance: Any, found: Any) -> None:
    """Compare one tile's rows with those of itself and of every later tile."""
    n_tiles, n_words, n_planes, _ = tiles.shape
    for other in range(own, n_tiles):
        for i in range(_TILE):
            for j in range(_TILE):
                distance[j] = 0
            nearest = 0
            for word in range(n_words):
                ours, theirs = tiles[own, word], tiles[other, word]
                for j in range(_TILE):
                    differ[j] = 0
                for at in range(0, n_planes, _PLANES):
                    a, b, c, d, e = ours[at, i], ours[at + 1, i], ours[at + 2, i], ours[at + 3, i], ours[at + 4, i]
                    planes = theirs[at : at + _PLANES]
                    for j in range(_TILE):
                        low = (a ^ planes[0, j]) | (b ^ planes[1, j]) | (c ^ planes[2, j])
                        differ[j] |= low | (d ^ planes[3, j]) | (e ^ planes[4, j])
                nearest = most + 1
                for j in range(_TILE):
                    distance[j] += count_ones(np.int64(differ[j]))
                    nearest = min(nearest, distance[j])
                if nearest > most:
                    break
            if nearest <= most:
                total, returned = 0, copies[own, i] * (other != own)
                for j in range(_TILE):
                    total += copies[other, j] * (distance[j] <= most)
                    found[other, j] += returned * (distance[j] <= most)
                found[own, i] += total


def _bit_planes(codes: np.ndarray) -> np.ndarray:
    """Shape (tiles, words, planes, rows of a tile)."""
    n_planes = _PLANES * -(-max(int(codes.max()).bit_length(), 1) // _PLANES)
    padded = np.pad(codes, ((0, -len(codes) % _TILE), (0, -codes.shape[1] % 64)))
    planes = np.stack([np.packbits((padded >> bit) & 1, axis=1).view(np.uint64) for bit in range(n_planes)])
    return np.ascontiguousarray(planes.reshape(n_planes, -1, _TILE, planes.shape[2]).transpose(1, 3, 0, 2))


def count_neighbours(codes: np.ndarray, most_differences: int, n_jobs: int | None) -> np.ndarray:
    rows = np.ascontiguousarray(codes).view(f"V{codes.shape[1] * codes.itemsize}")[:, 0]
    _, first, place, counts = np.unique(rows, return_index=True, return_inverse=True, return_counts=True)
    tiles = _bit_planes(codes[first])
    copies = np.pad(counts, (0, -len(counts) % _TILE)).reshape(-1, _TILE)
    totals, lock = np.zeros_like(copies), threading.Lock()

    def compare(own: slice) -> None:
        found, differ, distance = np.zeros_like(copies), np.empty(_TILE, np.uint64), np.empty(_TILE, np.int64)
        _compare_tile(tiles, copies, own.start, most_differences, differ, distance, found)
        with lock:
            np.add(totals, found, out=totals)

    for_each_slice(compare, len(tiles), 1, count_threads(n_jobs))
    return totals.ravel()[place]
