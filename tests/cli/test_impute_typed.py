"""`impute` changes the gaps of workbooks, Parquet files and frames, and nothing else."""

import datetime
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

import boltzkit
from boltzkit import io
from boltzkit.io.data import Fills

QUICK = "--hidden 3 --epochs 3"
ANY_EXAMPLES = settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=list(HealthCheck))
GAPS = st.sets(st.tuples(st.integers(3, 19), st.sampled_from(["kind", "height", "felled"])), min_size=1, max_size=12)


def parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def replace_in(path, part, old, new):
    content = parts(path)
    assert old in content[part]
    with zipfile.ZipFile(path, "w") as archive:
        for name in content:
            archive.writestr(name, content[name].replace(old, new) if name == part else content[name])


def survey(trees):
    """Three sheets. The table has a title, a margin, dates and formats, and a chart beside it."""
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Survey")
    book.create_sheet("Sums").append(["=SUM(Survey!D4:D23)"])
    sheet["B1"], sheet["B1"].font = "Trees", Font(bold=True)
    sheet.append([])
    sheet.append([None, *trees, "day"])
    for at, row in enumerate(trees.to_numpy(object).tolist()):
        sheet.append([None, *row, datetime.date(2024, 3, 1 + at % 2)])
        sheet.cell(sheet.max_row, 4).number_format = "0.00"
    chart = BarChart()
    chart.add_data(Reference(sheet, 4, 4, 4, 23))
    sheet.add_chart(chart, "H2")
    return book, sheet


def cells(path):
    sheet = openpyxl.load_workbook(path)["Survey"]
    return {c.coordinate: (c.value, c.number_format, c.font.b) for row in sheet for c in row}


@ANY_EXAMPLES
@given(GAPS, st.sampled_from([None, "NA", "#N/A"]))
def test_only_the_gaps_of_a_workbook_change(shell, trees, gaps, marker):
    book, sheet = survey(trees[10:30])
    places = {f"{'BCDE'[list(trees).index(name)]}{4 + row}": name for row, name in gaps}
    for place in places:
        sheet[place] = marker
    book.save("in.xlsx")
    assert shell.facts("impute trees.model in.xlsx --key Survey -o out.xlsx --force")["n_filled"] == len(gaps)
    before, after = cells("in.xlsx"), cells("out.xlsx")
    assert {place for place in after if after[place] != before[place]} == set(places)
    for place, name in places.items():
        value, *style = after[place]
        assert style == list(before[place][1:])
        assert 5 < value < 25 if name == "height" else value in set(trees[name])
    before, after = parts("in.xlsx"), parts("out.xlsx")
    assert list(before) == list(after) and any("chart" in name for name in after)
    assert [name for name in after if after[name] != before[name]] == ["xl/worksheets/sheet2.xml"]


def test_formulas_stay_even_where_they_yield_a_gap(shell, trees):
    book, sheet = survey(trees[10:30])
    sheet["D6"], sheet["D7"], sheet["D8"] = "=NA()", "=6*2", None
    book.save("in.xlsx")
    for old, new in {
        b"><f>NA()</f><v /></c>": b' t="e"><f>NA()</f><v>#N/A</v></c>',
        b"<f>6*2</f><v />": b"<f>6*2</f><v>12</v>",
    }.items():
        replace_in("in.xlsx", "xl/worksheets/sheet2.xml", old, new)
    assert "Left 1 gap unfilled" in shell("impute trees.model in.xlsx --key Survey -o out.xlsx").err
    after = cells("out.xlsx")
    assert (after["D6"][0], after["D7"][0], type(after["D8"][0])) == ("=NA()", "=6*2", float)
    assert openpyxl.load_workbook("out.xlsx", data_only=True)["Survey"]["D7"].value == 12


def test_a_filled_date_is_a_date(shell, trees):
    book, sheet = survey(trees[10:60])
    sheet["F9"] = None
    book.save("in.xlsx")
    shell(f"train in.xlsx --key Survey -o m {QUICK}")
    shell("impute m in.xlsx --key Survey -o out.xlsx")
    assert cells("out.xlsx")["F9"] in (cells("in.xlsx")["F4"], cells("in.xlsx")["F5"])
    for row in range(4, 54):  # no cell is left that the new date could be copied from
        sheet.cell(row, 6).value = None if row == 9 else datetime.date(2024, 3, 2)
    book.save("in.xlsx")
    fills = Fills(np.array([5]), np.array([4]), np.array(["2024-03-01"], object))
    io.read("in.xlsx", key="Survey").write_back(Path("out.xlsx"), fills)
    day, *style = cells("out.xlsx")["F9"]
    assert (pd.Timestamp(day), style) == (pd.Timestamp("2024-03-01"), ["yyyy-mm-dd", False]) and type(day) is not str


def test_a_label_that_a_sheet_cannot_hold_is_refused(shell, trees):
    trees.assign(kind="ash\uffff").to_csv("odd.csv", index=False)
    shell(f"train odd.csv -o m {QUICK}")
    trees[10:20].assign(kind=None).to_excel("in.xlsx", index=False)
    assert "Cell B2 has" in shell.refusal("impute m in.xlsx -o out.xlsx")
    assert "Cell A2 has" in shell.refusal("sample m -n 2 -o out.xlsx")
    assert not Path("out.xlsx").exists()


INDEXES = [
    pd.RangeIndex(20),
    pd.RangeIndex(100, 120),
    pd.RangeIndex(100, 140, 2, name="plot"),
    pd.Index([f"p{at % 7}" for at in range(20)], name="plot"),
    pd.date_range("2024-01-01", periods=20, tz="UTC"),
    pd.MultiIndex.from_product([list("ab"), range(10)], names=["side", None]),
]
TYPED = st.builds(
    lambda kind, height, felled: {"kind": kind, "height": height, "felled": felled},
    st.sampled_from(["str", "string", "category", object]),
    st.sampled_from(["float64", "float32", "Float64", "double[pyarrow]"]),
    st.sampled_from(["Int8", "UInt64", "boolean", "float64", "int16[pyarrow]"]),
)


def frame_with(trees, gaps, dtypes, index):
    frame = trees[10:30].reset_index(drop=True).astype(dtypes)
    frame["tag"] = pd.array([None, *(2**60 + at for at in range(19))], "Int64")
    for row, name in gaps:
        frame.loc[row, name] = None
    return frame.set_axis(index)


def assert_only_gaps_differ(filled, frame):
    assert filled.drop(columns="tag").notna().all().all()
    pd.testing.assert_series_equal(filled.dtypes, frame.dtypes)
    for name in frame:
        known = frame[name].notna().to_numpy() | (name == "tag")
        pd.testing.assert_series_equal(filled[name][known], frame[name][known], check_exact=True)


@settings(ANY_EXAMPLES, max_examples=25)
@given(GAPS, TYPED, st.sampled_from(INDEXES))
def test_only_the_gaps_of_a_frame_or_parquet_file_change(shell, trees, gaps, dtypes, index):
    frame = frame_with(trees, gaps, dtypes, index)
    model = boltzkit.load("trees.model")
    for filled in (model.impute(frame), *model.impute(frame, n_draws=1)):
        assert_only_gaps_differ(filled, frame)
    frame.to_parquet("in.parquet")
    shell("impute trees.model in.parquet -o out.parquet --force")
    assert pq.read_schema("out.parquet").equals(pq.read_schema("in.parquet"), check_metadata=True)
    assert_only_gaps_differ(pd.read_parquet("out.parquet"), pd.read_parquet("in.parquet"))


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["cedar", "birch", "ash"])], ids=str)
def test_polars_keeps_large_integers_and_every_type(shell, trees, kind):
    random = np.random.default_rng(0)
    frame = pl.from_pandas(trees[:60]).cast({"kind": kind, "height": pl.Decimal(8, 3), "felled": pl.Boolean})
    frame = frame.with_columns(
        large=pl.Series([None, *(2**60 + 1 + random.integers(2**50, size=59)).tolist()]),
        small=pl.Series([*random.integers(100, size=59).tolist(), None], dtype=pl.UInt8),
    )
    frame.write_parquet("in.parquet")
    shell(f"train in.parquet -o m {QUICK}")
    shell("impute m in.parquet -o out.parquet")
    model = boltzkit.RBM(3, n_iter=3, visible={"tag": "ignore", "large": "gaussian"}, random_state=0).fit(frame)
    for filled in (pl.read_parquet("out.parquet"), model.impute(frame)):
        assert filled.schema == frame.schema and not any(filled.drop("large").null_count().row(0))
        for column in frame:
            assert filled[column.name].filter(column.is_not_null()).equals(column.drop_nulls())
    assert abs(filled["large"][0] - 2**60) < 2**51


def test_columns_of_objects_keep_their_kind_of_value():
    frame = pd.DataFrame(
        {
            "price": [None, *(Decimal(at) / 4 + Decimal("0.00") for at in range(39))],
            "count": pd.Series([None, *(2**60 + 2**40 * at + 1 for at in range(39))], dtype=object),
            "sold": [None, *(at % 2 == 0 for at in range(39))],
        }
    )
    filled = boltzkit.RBM(3, n_iter=3, visible={"count": "gaussian"}, random_state=0).fit(frame).impute(frame)
    assert [type(value) for value in filled.iloc[0]] == [Decimal, int, bool]
    pd.testing.assert_frame_equal(filled[1:], frame[1:], check_exact=True)


def test_nan_in_parquet_is_a_gap_and_nested_columns_are_copied(shell):
    table = pa.table(
        {"kind": ["ash", "cedar"], "height": [np.nan, 18.5], "felled": [1, 0], "sites": [[1, 2], None]},
        metadata={"source": "survey"},
    )
    pq.write_table(table, "in.parquet", compression="zstd")
    shell("impute trees.model in.parquet -o out.parquet")
    filled = pq.read_table("out.parquet")
    assert filled.drop("height").equals(pq.read_table("in.parquet").drop("height"), check_metadata=True)
    assert 5 < filled["height"][0].as_py() < filled["height"][1].as_py() == 18.5
    assert pq.read_metadata("out.parquet").row_group(0).column(0).compression == "ZSTD"


@pytest.mark.parametrize(
    ("known", "kind", "value", "new_kind"),
    [
        (2**63 + 1, pa.uint64(), 2**63 + 3, None),
        (1.5, pa.float32(), 2**25, None),
        ("a", pa.string_view(), "b", None),
        (pd.Timestamp(1), pa.timestamp("ns"), pd.Timestamp(2), None),
        (None, pa.float64(), "label", pa.string()),
    ],
    ids=str,
)
def test_parquet_types_hold_their_new_values(tmp_path, known, kind, value, new_kind):
    pq.write_table(pa.table({"x": pa.array([known, None], kind)}), tmp_path / "in.parquet")
    fills = Fills(np.array([1]), np.array([0]), np.array([value], object))
    io.read(tmp_path / "in.parquet").write_back(tmp_path / "out.parquet", fills)
    column = pq.read_table(tmp_path / "out.parquet")["x"]
    assert (column.type, column.to_pylist()) == (new_kind or kind, [known, value])


def test_evaluate_copies_typed_columns_as_they_print(shell, trees):
    copied = {
        "large": pa.array([2**60 + 1, None]),
        "single": pa.array([0.1, None], pa.float32()),
        "price": pa.array([Decimal("1.10"), None]),
        "never": pa.nulls(2, pa.timestamp("ms")),
    }
    pq.write_table(pa.table(trees[10:12].drop(columns="tag").to_dict("list") | copied), "in.parquet")
    shell("evaluate trees.model in.parquet -o scores.csv")
    written = pd.read_csv("scores.csv", dtype=str, na_filter=False)[list(copied)]
    assert written.to_numpy().tolist() == [[str(2**60 + 1), "0.1", "1.10", ""], [""] * 4]
