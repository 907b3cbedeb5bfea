"""The genotype calls of a VCF file, with a column for each site."""

import itertools
import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boltzkit.io import limits
from boltzkit.io.data import Data, Like
from boltzkit.io.errors import Refusal, counted, quoted
from boltzkit.io.lines import damaged_line, filled_lines

_N_FIXED = 9  # the fields before the samples'
_CALL = re.compile(r"[/|]?(?:\d{1,4}|\.)(?:[/|](?:\d{1,4}|\.)){0,63}", re.ASCII)
_UNKNOWN, _ABSENT = -1, -2  # an allele that was not called, and one beyond the call's ploidy


class _Site(NamedTuple):
    name: str
    alleles: list[str]
    line: int
    calls: np.ndarray
    """For each sample, its place among the file's distinct calls."""


def read_vcf(text: str, like: Like | None, as_haplotypes: bool | None) -> Data:
    """By default, haplotypes if the calls are phased and `like` lists no genotypes."""
    samples, sites, calls = _parse(text)
    alleles = _alleles(calls, sites)
    # Equal alleles have no phase, and phasing programs leave them as 0/0.
    is_unphased = np.array(["/" in call and len(set(re.findall(r"\d+|\.", call))) > 1 for call in calls])
    unphased = next((site for site in sites if is_unphased[site.calls].any()), None)
    has_phase = any("|" in call for call in calls)
    if as_haplotypes is None:
        is_phased = not unphased and (has_phase or alleles.shape[1] == 1)
        as_haplotypes = is_phased and not any(map(_are_genotypes, (like or {}).values()))
    if as_haplotypes and unphased:
        raise Refusal(f"Haplotypes are needed, but line {unphased.line:,} has a call that is not phased.")
    limits.check_array((len(samples), alleles.shape[1], len(sites)), 2)
    if as_haplotypes:
        row_names, columns = _haplotypes(samples, sites, alleles)
        note = f"the haplotypes of {counted(len(samples), 'sample')}"
    else:
        row_names, columns = samples, [_genotypes(site, alleles) for site in sites]
        note = "genotypes" + (f", since line {unphased.line:,} is not phased" if unphased and has_phase else "")
    frame = pd.DataFrame(dict(zip((site.name for site in sites), columns, strict=True)))
    return Data(frame, "table", row_names=row_names, has_header=True, notes=[note])


def _parse(text: str) -> tuple[list[str], list[_Site], list[str]]:
    """The samples, the sites and the distinct calls."""
    lines = ((number, line.split("\t")) for number, line in filled_lines(text) if not line.startswith("##"))
    number, header = next(lines, (text.count("\n"), [""]))
    if header[0] != "#CHROM":
        raise damaged_line(number, "VCF", "the names of the fields must come here, from #CHROM on, between tabs")
    if len(header) <= _N_FIXED:
        raise Refusal("It lists sites, but has no samples.")
    sites: list[_Site] = []
    codes: dict[str, int] = defaultdict(itertools.count().__next__)
    repeats: Counter[str] = Counter()
    for number, fields in lines:
        if len(fields) != len(header):
            raise damaged_line(number, "VCF", f"it has {counted(len(fields), 'field')}, not {len(header):,}")
        chromosome, position, _, reference, others, *_, layout = fields[:_N_FIXED]
        if layout.partition(":")[0] != "GT":
            raise Refusal(f"Line {number:,} has no genotypes: its FORMAT is {quoted(layout)}, without GT first.")
        calls = fields[_N_FIXED:] if layout == "GT" else [cell.partition(":")[0] for cell in fields[_N_FIXED:]]
        repeats[name := f"{chromosome}:{position}:{reference}:{others}"] += 1
        name += f" ({repeats[name]})" * (repeats[name] > 1)
        alleles = [reference] if others == "." else [reference, *others.split(",")]
        if len(set(alleles)) < len(alleles):
            raise damaged_line(number, "VCF", "it lists an allele twice")
        sites.append(_Site(name, alleles, number, np.fromiter(map(codes.__getitem__, calls), np.int32, len(calls))))
        limits.check_columns(len(sites))
    if not sites:
        raise Refusal("It has no sites.")
    return header[_N_FIXED:], sites, list(codes)


def _alleles(calls: list[str], sites: list[_Site]) -> np.ndarray:
    """Of each distinct call, with shape (calls, largest ploidy)."""
    parts = [re.findall(r"\d+|\.", call) if _CALL.fullmatch(call) else [] for call in calls]
    alleles = np.full((len(calls), max(1, *map(len, parts))), _ABSENT, np.int16)
    for row, own in zip(alleles, parts, strict=True):
        row[: len(own)] = [_UNKNOWN if part == "." else int(part) for part in own]
    highest = alleles.max(1)
    for site in sites:
        found = highest[site.calls]
        if len(odd := site.calls[(found == _ABSENT) | (found >= len(site.alleles))]):
            reason = f"{quoted(calls[odd[0]])} is not a call of its {counted(len(site.alleles), 'allele')}"
            raise damaged_line(site.line, "VCF", reason)
    return alleles


def _are_genotypes(labels: Any) -> bool:
    return any(label == 2 or "/" in str(label) for label in labels or ())


def _haplotypes(samples: list[str], sites: list[_Site], alleles: np.ndarray) -> tuple[list[str], list[Any]]:
    """A sample has as many rows as its fullest call has alleles."""
    ploidy_of_call, ploidy = (alleles != _ABSENT).sum(1), np.ones(len(samples), int)
    for site in sites:
        np.maximum(ploidy, ploidy_of_call[site.calls], out=ploidy)
    owners, copies = np.nonzero(np.arange(alleles.shape[1]) < ploidy[:, None])

    def column(site: _Site) -> Any:
        found = np.maximum(alleles[site.calls[owners], copies], _UNKNOWN)
        if len(site.alleles) > 2:
            return pd.Categorical.from_codes(found, site.alleles)
        gaps, bits = found == _UNKNOWN, found.astype(np.uint8)
        return pd.arrays.IntegerArray(bits, gaps) if gaps.any() else bits

    names = [f"{samples[owner]}_{copy + 1}" for owner, copy in zip(owners, copies, strict=True)]
    return samples if alleles.shape[1] == 1 else names, list(map(column, sites))


def _genotypes(site: _Site, alleles: np.ndarray) -> Any:
    """Counts of the other allele, or labels such as A/G. Every count is declared, as a rare one may come later."""
    calls, places = np.unique(site.calls, return_inverse=True)
    found = alleles[calls]
    gaps = (found == _UNKNOWN).any(1)
    if len(site.alleles) <= 2:
        counts = np.where(gaps, _UNKNOWN, (found == 1).sum(1))
        return pd.Categorical.from_codes(counts[places], range(max(alleles.shape[1], 2) + 1))
    labels = ["/".join(site.alleles[at] for at in sorted(call) if at >= 0) for call in found.tolist()]
    return pd.Categorical(np.where(gaps, None, np.array(labels, object))[places])  # type: ignore[call-overload]
