"""Draws letters stretched into boxes, as sequence logos need."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

_RESIDUES = {
    "AVLIM": "#333333",
    "FWY": "#8e44ad",
    "KRH": "#0072b2",
    "DE": "#d55e00",
    "STNQ": "#009e73",
    "GPC": "#e69f00",
}
_BASES = {"A": "#009e73", "C": "#0072b2", "G": "#e69f00", "TU": "#d55e00"}


class Letter(NamedTuple):
    text: str
    centre: float
    bottom: float
    height: float


def palette(alphabet: Iterable[str]) -> dict[str, str]:
    """Amino acids are coloured by their chemistry."""
    letters = set(alphabet)
    groups = _BASES if letters <= set("ACGTU-") else _RESIDUES
    return dict.fromkeys(letters, "#aaaaaa") | {letter: colour for group, colour in groups.items() for letter in group}


@functools.cache
def _outline(letter: str) -> Path:
    """In the unit square. A narrow letter keeps its shape, and a gap is a crossed box."""
    font = FontProperties(family="DejaVu Sans", weight="bold")
    path = TextPath((0, 0), letter if letter.isalnum() else "⊠", size=1, prop=font, usetex=False)
    box = path.get_extents()
    width = max(box.width, 0.55)
    return path.transformed(
        Affine2D().translate((width - box.width) / 2 - box.x0, -box.y0).scale(1 / width, 1 / box.height)
    )


def draw_letters(ax: Axes, letters: list[Letter], colours: dict[str, str]) -> None:
    paths = [
        _outline(each.text).transformed(Affine2D().scale(0.84, each.height).translate(each.centre - 0.42, each.bottom))
        for each in letters
    ]
    ax.add_collection(PathCollection(paths, facecolors=[colours[each.text] for each in letters], linewidths=0))
