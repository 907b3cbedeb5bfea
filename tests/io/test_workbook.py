import datetime

import pandas as pd
import pytest

from boltzkit import io

openpyxl = pytest.importorskip("openpyxl")
ROWS = [["kind", "size", "zip"], ["a", 1.234, "007"], ["b", None, "012"]]


@pytest.fixture
def save(tmp_path):
    def save_sheets(merge=None, **sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save_sheets


def test_the_table_is_found_among_titles_and_notes(save):
    data = io.read(save(notes=[["Read me"], ["first"]], birds=[["Survey"], [], *([None, *row] for row in ROWS)]))
    assert data.key == "birds"
    expected = pd.DataFrame({"kind": ["a", "b"], "size": [1.234, None], "zip": ["007", "012"]})
    pd.testing.assert_frame_equal(data.values, expected)


def test_sheets_are_chosen_as_arrays_are(save):
    assert io.read(save(train=ROWS, test=ROWS), prefer="test").key == "test"
    with pytest.raises(ValueError, match="several sheets: 'north', 'south'"):
        io.read(save(north=ROWS, south=ROWS))


def test_text_with_decimal_commas_does_not_change_stored_numbers(save):
    values = io.read(save(data=[["stored", "typed"], [1.234, "1,5"], [2.345, "1.234,5"]])).values
    assert values.to_dict("list") == {"stored": [1.234, 2.345], "typed": [1.5, 1234.5]}
    assert io.read(save(data=[["a", "b"], ["3.750", "1,5"], ["950", "2,5"]])).values["a"].tolist() == [3750, 950]


def test_a_merged_label_holds_for_each_of_its_rows(save):
    rows = [["day", "n"], [datetime.datetime(2024, 3, 1), 1], [None, 2]]
    assert io.read(save("A2:A3", data=rows)).values["day"].tolist() == ["2024-03-01"] * 2


def test_a_formula_without_a_result_is_not_a_gap(save):
    with pytest.raises(ValueError, match=r"Cell B4 .* never calculated"):
        io.read(save(data=[*ROWS, ["c", "=B2*2", "007"]]))


def test_formulas_are_written_as_text(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "#N/A", "@x"], "n": [1.5, float("inf"), -2]})
    io.write(tmp_path / "x.xlsx", frame)
    cells = openpyxl.load_workbook(tmp_path / "x.xlsx").active["A"]
    assert ({cell.data_type for cell in cells}, cells[1].value) == ({"s"}, "=1+1")
    pd.testing.assert_frame_equal(io.read(tmp_path / "x.xlsx").values, frame)


def test_what_a_sheet_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="16,384 columns"):
        io.write(tmp_path / "x.xlsx", [[0] * 20_000])
    with pytest.raises(ValueError, match="control characters"):
        io.write(tmp_path / "x.xlsx", pd.DataFrame({"a": ["bell\a"]}))
    with pytest.raises(ValueError, match=r"Cell B3 has .*U\+FFFF"):
        io.write(tmp_path / "x.xlsx", pd.DataFrame({"n": [1, 2], "a": ["fine", "odd\uffff"]}))
    assert not list(tmp_path.iterdir())
