"""`impute` changes a text file's gaps and no other byte, and `evaluate -o` copies cells as they are."""

import csv
import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from boltzkit import io
from boltzkit.io.data import Fills

QUICK = "--hidden 3 --epochs 3"
GAP = "\ue000"
"""Stands for a gap in a template. Each is followed by the letter of its column."""
AWKWARD = ["101E1", "+442079460001", "1.10", "-ve", "N/A", "NULL", "?", "NA", "007", "'x", "", " a b ", "1,5", "Köln"]


def assert_filled(template, text, **patterns):
    pattern = re.sub(f"{GAP}(.)", lambda gap: f"(?:{patterns[gap[1]]})", re.escape(template))
    assert re.fullmatch(pattern, text), text


def with_gaps(template, marker=""):
    return re.sub(f"{GAP}.", marker, template)


@st.composite
def tree_files(draw):
    """A template of a file with the columns of trees.model, its marker of gaps, and what may fill them."""
    random = draw(st.randoms(use_true_random=False))
    separator, end = random.choice(",;\t|"), random.choice(["\n", "\r\n", "\r"])
    mark, unit = "." if separator == "," else random.choice(".,"), random.choice(["", " m"])
    quote, case = random.choice(["", '"']), random.choice([str.lower, str.title, str.upper])
    no, yes = random.choice([("0", "1"), ("FALSE", "TRUE"), (f"0{mark}0", f"1{mark}0")])
    kinds = [quote + case(kind) + quote for kind in ("ash", "birch", "cedar")]
    notes = draw(st.lists(st.sampled_from([*AWKWARD, f"two{end}lines", 'a "b"', separator]), min_size=1))
    names = draw(st.permutations(["kind", "height", "felled", "tag", "Größe"]))
    n_rows = draw(st.integers(14, 19))

    def cell(name, at):
        if name in ("tag", "Größe"):
            note = random.choice(notes) if at else "first"
            return '"' + note.replace('"', '""') + '"' if quote or set(note) & set(f'{separator}"\r\n') else note
        if (at, name) == (12, "height") or (12 <= at < n_rows - 1 and random.random() < 0.4):
            return GAP + name[0]
        height = f"{10 + 0.37 * at:.2f}".replace(".", mark) + unit
        return {"kind": kinds[at % 3], "height": height, "felled": (no, yes)[at % 2]}[name]

    rows = [separator.join(cell(name, at) for name in names) for at in range(n_rows)]
    marker = random.choice(["", "NA", "?", "NaN"])
    bare = separator.join(GAP + name[0] if name in ("kind", "height", "felled") else "" for name in names)
    for extra in draw(st.lists(st.sampled_from(["", "  ", bare]), max_size=3)):
        rows.insert(random.randrange(1, len(rows)), extra)
    total = separator.join({"tag": "Total", "height": f"150{mark}25"}.get(name, "") for name in names)
    above = random.choice([[], ["Bäume im Süden", ""], ["# a comment"], ["Survey" + separator * 4]])
    below = random.choice([[], [""], [total], ["", "Source: a survey"], [separator * 4] * 2])
    template = end.join([*above, separator.join(names), *rows, *below]) + random.choice(["", end])
    return template, marker, {"k": "|".join(kinds), "h": rf"\d+[{mark}]\d\d{unit}", "f": f"{no}|{yes}"}


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    tree_files(),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([("csv", bytes, bytes), ("csv.gz", gzip.compress, gzip.decompress)]),
)
def test_only_the_gaps_of_any_file_change(shell, file, encoding, packing):
    (template, marker, patterns), (suffix, pack, unpack) = file, packing
    Path(f"in.{suffix}").write_bytes(pack(with_gaps(template, marker).encode(encoding)))
    facts = shell.facts(f"impute trees.model in.{suffix} -o out.{suffix} --force")
    text = (content := unpack(Path(f"out.{suffix}").read_bytes())).decode(encoding)
    assert text.encode(encoding) == content and facts["n_filled"] == template.count(GAP)
    assert_filled(template, text, **patterns)


def imputed(shell, template, encoding="utf-8"):
    Path("in.csv").write_bytes(with_gaps(template).encode(encoding))
    shell(f"train in.csv -o m {QUICK}")
    shell("impute m in.csv -o out.csv")
    return Path("out.csv").read_bytes().decode(encoding)


def test_ignored_columns_and_namibia_keep_their_text(shell):
    template = "ref,phone,version,land,x,blood,note\n" + "".join(
        f"{100 + at}E{at % 5},+44207946{at:04},{('1.10', '1.1', '1.2')[at % 3]},{('NA', 'DE', 'FRA')[at % 3]},"
        f"{GAP + 'x' if at % 9 == 2 else f'{30 + at * 0.37:.2f}'},{('A+', '-ve')[at % 2]},"
        f"{('N/A', 'NULL', '?')[at] if at < 3 else f't{at}'}\n"
        for at in range(60)
    )
    assert_filled(template, imputed(shell, template), x=r"\d\d\.\d\d")


def test_a_german_spreadsheet_stays_one(shell):
    lengths = [GAP + "x" if at % 9 == 2 else f"{30 + at},{at:02}" for at in range(40)]
    rows = [f"{('Köln', 'Bonn', GAP + 'o')[at % 2 + (at == 7)]};{x};{1000 + 37 * at}" for at, x in enumerate(lengths)]
    template = "\r\n".join(["Messung 2024", "", "ort;länge;gewicht", *rows, "Total;1800,5;68860", ""])
    assert_filled(template, imputed(shell, template, "cp1252"), x=r"\d\d,\d\d", o="Köln|Bonn")


def test_a_line_of_bare_separators_is_a_record(shell):
    template = f"a,b\n47.00,0.39\n{GAP}x,{GAP}x\n\n" + "".join(f"{at}.25,1.{at:02}\n" for at in range(30)) + ",\n"
    assert_filled(template, imputed(shell, template), x=r"-?\d+\.\d\d")


@pytest.mark.parametrize(
    ("known", "value", "spelled"),
    [
        ('"1,{}0.50"', 2345.678, '"2,345.68"'),
        ("${}.25", 3.5, "$3.50"),
        ("({}.25)", -3.5, "(3.50)"),
        ("{}.25e-03", 0.00351, "3.51e-03"),
        ("{}.5%", 12.34, "12.3%"),
        ("{}", 40.0, "40"),
        ("x{}", "a,b", '"a,b"'),
        ("x{}", "=1+1", "'=1+1"),
    ],
)
def test_a_new_value_is_spelled_like_its_column(tmp_path, known, value, spelled):
    cells = [known.format(at) for at in range(10, 22)]
    text = "n,x\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)) + "99,"
    (tmp_path / "in.csv").write_text(text)
    fills = Fills(np.array([len(cells)]), np.array([1]), np.array([value], object))
    io.read(tmp_path / "in.csv").write_back(tmp_path / "out.csv", fills)
    assert (tmp_path / "out.csv").read_text() == text + spelled


def test_aligned_numbers_without_a_header(shell, bits):
    lines = [" " + "  ".join(map(str, row)) + "\n" for row in bits[:20]]
    template = f"# bits\n{''.join(lines)} {GAP}x{lines[0][2:]}"
    Path("in.txt").write_text(with_gaps(template, "nan"))
    shell("impute bits.model in.txt -o out.txt")
    assert_filled(template, Path("out.txt").read_text(), x="[01]")


def test_each_draw_is_a_copy_and_gzip_follows_the_name(shell):
    template = f"Trees\n\nheight;kind;felled\n10,25;ash;1\n{GAP}h;cedar;0\n"
    Path("in.csv").write_text(with_gaps(template))
    shell("impute trees.model in.csv -o out.csv.gz --draws 2")
    texts = {gzip.decompress(Path(f"out-{n}.csv.gz").read_bytes()).decode() for n in (1, 2)}
    assert len(texts) == 2
    for text in texts:
        assert_filled(template, text, h=r"\d+,\d+")


def test_the_input_can_be_replaced_but_not_after_it_changed(shell):
    data = io.read("trees.csv")
    shell("impute trees.model trees.csv -o trees.csv --force")
    assert io.read("trees.csv").values.notna().all().all()
    with pytest.raises(ValueError, match="has changed since it was read"):
        data.write_back(Path("out.csv"), data.fills(data.values.bfill()))


def test_a_label_that_the_encoding_lacks_is_refused(shell):
    Path("train.csv").write_text("town,n\n" + "".join(f"Łódź,{at}.5\n" for at in range(20)), "utf-8")
    Path("in.csv").write_text("town,n,Größe\n,1.5,x\n", "cp1252")
    shell(f"train train.csv -o m {QUICK}")
    assert "cannot hold 'Łódź'" in shell.refusal("impute m in.csv -o out.csv --encoding cp1252")
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("suffix", ["tsv", "xlsx", "parquet"])
@pytest.mark.parametrize("command", ["evaluate", "transform", "impute"])
def test_other_outputs_copy_the_unused_columns(shell, trees, command, suffix):
    copied = {"tag": AWKWARD, "version": ["1.10", "1.1"] * 7, "empty": [""] * 14}
    trees[:14].assign(**copied).to_csv("in.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    shell(f"{command} trees.model in.csv -o out.{suffix}")
    if suffix == "parquet":
        written = pd.read_parquet("out.parquet").astype(object).fillna("")
    else:
        written = (pd.read_table if suffix == "tsv" else pd.read_excel)(f"out.{suffix}", dtype=str, na_filter=False)
    assert written[list(copied)].to_dict("list") == copied
