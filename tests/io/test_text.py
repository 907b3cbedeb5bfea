"""Delimited text as people save it: the same table, or a message that names the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from boltzkit import io

CLEAN = """kind,length,mass,sex
Adélie,39.1,3750,male
Gentoo,46.25,5200,female
Adélie,NA,NA,NA
Gentoo,-0.5,950,male
Adélie,40,3250,female
"""
TABLE = pd.DataFrame(
    {
        "kind": ["Adélie", "Gentoo", "Adélie", "Gentoo", "Adélie"],
        "length": [39.1, 46.25, np.nan, -0.5, 40],
        "mass": pd.array([3750, 5200, None, 950, 3250]),
        "sex": ["male", "female", None, "male", "female"],
    }
)
LIKE = {"kind": ["Adélie", "Gentoo"], "length": None, "mass": None, "sex": ["female", "male"]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return io.read(tmp_path / name, **options)

    return read_content


SAME = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "western code page": CLEAN.encode("cp1252"),
    "zero bytes": CLEAN.replace("Gentoo", "Gen\0too", 1) + "\x1a",
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("3750", "3.750").replace("5200", "5.200"),
    "thousands spaces": GERMAN.replace("3750", "3\xa0750"),
    "thousands commas": CLEAN.replace("3750", '"3,750"'),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "all quoted": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded titles": "Survey,,,\nYear,2024,,\n,,,\n" + CLEAN,
    "comments": "# made by a script\n# on a Monday; early\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "group names": "Bird,Size,,\n" + CLEAN,
    "units row": CLEAN.replace("sex\n", "sex\n,mm,g,\n"),
    "blank rows": CLEAN.replace("male\n", "male\n\n  \n"),
    "bare separators below": CLEAN + ",,,\n,,,\n",
    "double spacing": CLEAN.replace("\n", "\r\r\n"),
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after the data only": CLEAN.replace("\n", ",\n").replace("sex,", "sex"),
    "total": CLEAN + "Total,124.85,13150,\n",
    "average": CLEAN + "Average,31.2,3287.5,\n",
    "footer": CLEAN + "\nSource: survey\n",
    "padded footers": CLEAN + ',,,\n"Source: a survey, 2024",,,\nNA means not measured,,,\n,,,\n',
    "markdown": CLEAN.replace("sex\n", "sex\n---,---:,---:,:---\n").replace(",", "|"),
    "fortran": CLEAN.replace("39.1", "3.91D+01"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "question marks": CLEAN.replace("NA", "?"),
    "empty cells": CLEAN.replace("NA", ""),
    "sheet errors": CLEAN.replace("NA", "#DIV/0!"),
    "units in cells": re.sub(r"(\d\d0),(?=[mf])", r"\1 g,", CLEAN),
    "accounts": CLEAN.replace("-0.5", "(0.5)"),
    "minus sign": CLEAN.replace("-", "−"),
    "full-width digits": CLEAN.replace("950", "９５０"),
    "whole numbers with a point": CLEAN.replace("3750", "3750.0"),
    "separate accent": CLEAN.replace("é", "e\u0301", 1),
    "stray capitals": CLEAN.replace("Adélie", "ADÉLIE.", 1),
}


@pytest.mark.parametrize("like", [None, LIKE], ids=["alone", "like"])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_ordinary_files_give_the_clean_table(read, content, like):
    pd.testing.assert_frame_equal(read(content, like=like).values, TABLE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (",,\n,,\n", "empty"),
        ("a,b,c\n", "no rows"),
        (CLEAN + "Gentoo,4", "Row 7 has 2 cells where the table has 4"),
        (CLEAN + "Gentoo,1,2,male\n" * 300 + "Gentoo,4\n", "Row 307 has 2 cells"),
        (CLEAN + "Gentoo,1,2,male\n" * 300 + "Gentoo,4,5,6,male\n", "Row 307 has 5 cells"),
        (CLEAN.replace("46.25", "about 46"), "Row 3, column 'length' has 'about 46'"),
        (CLEAN + CLEAN, "Row 7 repeats the header"),
        ('n,size\n1,"big\n2,small\n3,5" disk\n4,big\n', "Row 2 cannot be split; a quotation mark"),
        (CLEAN.replace("mass", "length"), "repeats 'length'"),
        (CLEAN + 'Gentoo,1,2,"male\n', "quotation mark"),
        ('a,b\n"1,234",x\n950,y\n', "Row 2, column 'a' has '1,234'.*decimal"),
        ("a;b\n1.234;5\n950;6\n", "Row 2, column 'a' has '1.234'.*decimal"),
        ("height\n1,5\n2,25\n3,5\n", "one with decimal commas"),
        ("about 2.5,1.5,7.25\n1.5,0.5,9.5\n3.5,2.5,0.5\n", "Row 1, column 0 has 'about 2.5'.*header"),
        (b"PK\x03\x04 and so on", "not text.*.xlsx"),
        (bytes(range(256)), "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0), "not text.*.csv.gz"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(content)


def test_gzip(read):
    packed = gzip.compress(CLEAN.encode())
    pd.testing.assert_frame_equal(read(packed, "data.csv.gz").values, TABLE)
    for content in (packed[:-9], CLEAN):
        with pytest.raises(ValueError, match="truncated, damaged or not a gzip file"):
            read(content, "data.csv.gz")


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        ("да нет", "utf-8"),
        ("✅ №5", "utf-8"),
        ("Москва Казань", "cp1251"),
        ("北京 上海", "gbk"),
        ("東京 大阪", "cp932"),
        ("Łódź Kraków Gdańsk Wrocław", "cp1250"),
        ("Třebíč Praha Ústí muž žena", "cp1250"),
        ("İstanbul Muğla Şanlıurfa Çorum", "cp1254"),
        ("Αθήνα Πάτρα Λάρισα", "cp1253"),
        ("서울 부산 대구", "cp949"),
        ("España Perú", "cp1252"),
    ],
)
def test_encodings(read, labels, encoding):
    text = "kind,n\n" + "".join(f"{label},{n}.5\n" for n, label in enumerate(labels.split() * 10))
    assert read(text.encode(encoding)).values["kind"].tolist() == labels.split() * 10


def test_a_guess_is_named_and_can_be_corrected(read):
    content = ("kind,n\n" + "はい,1.5\nいいえ,2.5\n" * 10).encode("cp932")  # too little text to go by
    assert "guessed the encoding" in read(content).description
    data = read(content, encoding="cp932")
    assert data.values["kind"].tolist() == ["はい", "いいえ"] * 10 and "guessed" not in data.description


def test_bare_separators_between_records_are_a_record_of_gaps(read):
    pd.testing.assert_frame_equal(read(CLEAN.replace("Adélie,NA,NA,NA", ",,,")).values.drop(2), TABLE.drop(2))


def test_a_row_of_units_above_one_column_of_numbers(read):
    assert read("city,ok,heat\n,,°C\nOslo,no,4.5\nRome,yes,20\nOslo,no,3\n").values["heat"].tolist() == [4.5, 20, 3]


def test_options_settle_doubts(read):
    assert read("a;b\n1.234;5\n", decimal=",").values["a"].tolist() == [1234]
    assert read("a;b\n1.234;5\n", decimal=".").values["a"].tolist() == [1.234]
    assert read("height\n1,5\n2,25\n", separator=";").values["height"].tolist() == [1.5, 2.25]
    assert read("7,3\n1,2\n", header=True).values.columns.tolist() == ["7", "3"]
    assert read("a,b\nc,d\n", header=False).values.shape == (2, 2)
    assert read("code\n250.01\n38.5\nV45\n", labels=["code"]).values["code"].tolist() == ["250.01", "38.5", "V45"]
    assert read("a,b\né,1\n".encode("utf-8-sig"), encoding="utf-8-sig").values["a"].tolist() == ["é"]
    with pytest.raises(ValueError, match="unknown encoding"):
        read(CLEAN, encoding="latin-99")
    assert read("a,b\nŁódź,1\n".encode("cp1250"), encoding="cp1250").values["a"].tolist() == ["Łódź"]


def test_description_says_what_was_interpreted(read):
    description = read(("Survey\n\n" + GERMAN).encode("cp1252")).description
    assert "é".encode(re.search(r"guessed the encoding (\S+)", description)[1]) == "é".encode("cp1252")
    for words in ("data.csv: 5 rows, 4 columns", "1 title row ('Survey')", "decimal commas", "'NA'"):
        assert words in description


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "12", "007"],
        ["None", "Mild", "none at all"],
        ["Na", "K", "null"],
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["0", "1", "3+"],
        ["4th", "5th", "6th"],
        ["9007199254740993", "9007199254740992", "x"],
        ["Vuë Türô-Moçdögü"] * 3,
        ["O'Hara", "'tis", '5" disk'],
    ],
    ids=str,
)
def test_labels_are_kept(read, labels):
    text = "label,n\n" + "".join(f"{label},{n}.5\n" for n, label in enumerate(labels))
    assert read(text).values["label"].tolist() == labels


def test_what_comes_late_in_a_column_counts(read):
    top = "a,b,c\n" + "1,2,3\n" * 1000
    assert read(top + "007,2.5,9007199254740993\n").values.iloc[-1].tolist() == ["007", 2.5, "9007199254740993"]
    assert read(top + "1,2,\n1,2,9007199254740993\n").values["c"].iloc[-1] == "9007199254740993"
    assert read("0 1\n" * 1000 + "300 0.5\n", "bits.txt").values[-1].tolist() == [300, 0.5]


def test_namibia_is_a_label_where_gaps_are_empty(read):
    assert read("country,n\nNA,1\nZA,2\n,3\n").values["country"].isna().tolist() == [False, False, True]
    assert read("country,n\nNA,1\nFRA,\nDE,3\n").values["country"].tolist() == ["NA", "FRA", "DE"]
    for value in ("1", "1.5 kg", "true"):  # NA among these shows that it marks gaps
        values = read(f"country,n\nNA,{value}\nFRA,NA\nDE,\nFRA,{value}\n", header=True).values
        assert values["country"].isna().tolist() == [True, False, False, False]


def test_truth_values(read):
    values = read("a,b\nTRUE,true\nFALSE,\n").values
    assert values["a"].tolist() == [True, False]
    assert values["b"].tolist() == [True, pd.NA]


@pytest.mark.parametrize(
    "text",
    [
        "0 1 1\n1 0 1\n",
        "  0   1 1 \n\n1  0   1",
        "0\t1\t1\n1\t0\t1\n",
        "0, 1, 1\n1, 0, 1\n",
        "# bits\n0,0 1,0 1,0\n1,0 0,0 1,0\n",
    ],
)
def test_numbers_without_names_are_an_array(read, text):
    data = read(text, "bits.txt")
    assert (data.kind, data.has_header, data.values.tolist()) == ("array", False, [[0, 1, 1], [1, 0, 1]])


@pytest.mark.parametrize(
    ("text", "has_header", "shape"),
    [
        ("1,2,3\n4,5,6\n", False, (2, 3)),
        (",,1\n1,2,3\n4,5,7\n", False, (3, 3)),
        ("p,x,s\ne,x,s\ne,b,y\np,x,y\n", False, (4, 3)),
        ("39, Private, 40\n50, State-gov, 13\n", False, (2, 3)),
        ("NA,id0\n5,id1\n7,id2\n", False, (3, 2)),
        ("id0,\nid1,0.5\nid2,1.5\n", False, (3, 2)),
        ("Export,,\nDate,today,\n,,\n1.5,2,x\n2.5,3,x\n3.5,1,y\n", False, (3, 3)),
        ("Date,today\n\na,b,c\n1,2,3\n4,5,7\n", True, (2, 3)),
        ("cap,stalk\nx,s\nb,s\n", True, (2, 2)),
        ("city\nNew York\nSan Diego\nNew York\n", True, (3, 1)),
        ("0,1,2\n" + "0,1,1\n1,0,0\n" * 3, True, (6, 3)),
        ("0,1\n0.5,0.25\n1.5,2.5\n", True, (2, 2)),
        ("land,2020,2021,2022\nx,1.5,2.5,9.1\ny,3.5,0.5,4.1\n", True, (2, 4)),
        ("user,1,2,3\n1,5,3,1\n2,4,4,2\n3,1,1,5\n4,2,1,4\n", True, (4, 4)),
        ("user,1,2,3,4,5\nu1,5,3,1,1,2\nu2,4,2,2,5,5\nu3,1,1,5,4,3\n", True, (3, 6)),
        ("id,400,500,650\n1,0.5,0.6,0.7\n2,0.1,0.2,0.9\n", True, (2, 4)),
    ],
)
def test_header_is_detected(read, text, has_header, shape):
    data = read(text)
    assert (data.has_header, data.values.shape) == (has_header, shape)


@pytest.mark.parametrize("text", [",a,b\nx,1,2\ny,3,4\n", '"a" "b"\n"x" 1 2\n"y" 3 4\n'], ids=["pandas", "R"])
def test_an_unnamed_first_column_names_the_rows(read, text):
    data = read(text, "table.txt")
    assert (data.row_names, data.values.to_dict("list")) == (["x", "y"], {"a": [1, 3], "b": [2, 4]})


def test_lines_of_bits_are_split_into_columns(read):
    assert read("1101\n0011\n\n", "shots.txt").values.tolist() == [[1, 1, 0, 1], [0, 0, 1, 1]]
    assert read("1000\n10000\n1010\n", "counts.txt").values.tolist() == [[1000], [10000], [1010]]


def test_a_table_of_bits_is_stored_in_bytes(read):
    bits = np.random.default_rng(0).integers(2, size=(300, 3))
    text = pd.DataFrame(bits, columns=list("abc")).to_csv(index=False)
    values = read(text).values
    assert (values.to_numpy().tolist(), set(values.dtypes)) == (bits.tolist(), {np.dtype(np.uint8)})
    assert read(text, like={"c": ["0", "1"], "a": None}).values["c"].tolist() == bits[:, 2].astype(str).tolist()
    assert read(text + "1,0,2\n").values.iloc[-1].tolist() == [1, 0, 2]
    with pytest.raises(ValueError, match="Row 302 has 2 cells"):
        read(text + "1,0\n1\n")


def test_numpy_header(tmp_path):
    np.savetxt(tmp_path / "x.txt", [[1.5, 2], [3, 4]], header="a b")
    assert io.read(tmp_path / "x.txt").values.to_dict("list") == {"a": [1.5, 3], "b": [2, 4]}


@pytest.mark.parametrize("gap", ["2.5", ""])
def test_wide_tables(read, gap):
    names = [f"g{at}" for at in range(2500)]
    values = read(",".join(names) + "\n" + "1.5," * 2499 + "7\n" + f"{gap}," * 2499 + "8\n").values
    assert values.columns.tolist() == names
    assert (values["g0"][0], values["g2499"].tolist(), values["g2499"].dtype) == (1.5, [7, 8], np.int64)


def test_wide_tables_of_labels(read):
    values = read("".join(f"s{at}," for at in range(200)) + "age\n" + "AG," * 200 + "7\n" + "?," * 200 + "NA\n").values
    assert (values["s199"].fillna("gap").tolist(), values["age"].tolist()) == (["AG", "gap"], [7, pd.NA])


def test_like_matches_names_and_leads_back(read):
    data = read("Note,SEX ,Mass,length,kind\nx,Male,1,2.5,Gentoo\ny,,2,3.5,Gentoo\n", like=LIKE)
    assert data.values.columns.tolist() == list(LIKE)
    assert "not used: 'Note'" in data.description
    back = data.as_in_file(data.values.fillna({"sex": "female"}))
    assert back.columns.tolist() == ["Note", "SEX", "Mass", "length", "kind"]
    assert (back["Note"].tolist(), back["SEX"].tolist()) == (["x", "y"], ["male", "female"])


def test_like_types_columns_as_the_model_has_them(read):
    like = {"doors": ["2", "5more"], "zip": ["007", "012"], "class": [1, 2], "land": ["NA", "ZA"], "month": None}
    values = read("doors,zip,class,land,month\n2,7,2.0,NA,03\n", like=like).values
    assert values.iloc[0].tolist() == ["2", "007", 2, "NA", 3]


def test_like_settles_the_header(read):
    like = {"cap": ["b", "x"], "stalk": ["s", "y"]}
    assert read("x,s\nb,y\n", like=like).values.to_dict("list") == {"cap": ["x", "b"], "stalk": ["s", "y"]}
    assert read("stalk,cap\ns,x\n", like=like).values.to_dict("list") == {"cap": ["x"], "stalk": ["s"]}
    assert read("0,1\n1,0\n", like={"0": None, "1": None}).values.shape[1] == 2


def test_like_names_what_is_missing(read):
    with pytest.raises(ValueError, match=r"lacks the model's column 'mass'.*'weight'"):
        read(CLEAN.replace("mass", "weight"), like=LIKE)
    with pytest.raises(ValueError, match="2 columns and the model has 4"):
        read("1,2\n3,4\n", like=LIKE)


def test_joined_files_of_labels_are_refused(read):
    with pytest.raises(io.FileError, match="Row 22 repeats the header"):
        read(("colour,size,shape\n" + "red,big,round\nblue,small,flat\n" * 10) * 2, "data.txt")
