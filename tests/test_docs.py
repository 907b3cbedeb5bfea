"""Runs each page's examples in order: `python` blocks, and the `$ boltzkit` lines of `console` blocks."""

import ast
import re
import shlex
from pathlib import Path

import matplotlib.pyplot
import pytest

import boltzkit
from boltzkit import datasets
from boltzkit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def small_stand_in(*, binarize=False, **_):
    """For MNIST, since tests never download. With so few pixels, log Z is exact and quick."""
    digits, white = datasets.digits(), 1 if binarize else 255
    train, test = (
        white * rows.reshape(-1, 8, 8)[:300, 2:5, 2:6].reshape(-1, 12) for rows in (digits.train, digits.test)
    )
    return datasets.Splits(train, test, digits.train_labels[:300], digits.test_labels[:300], (3, 4))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets, "fetch_mnist", small_stand_in)
    names = {}
    for language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        for line in re.findall(r"^\$ boltzkit (.*)", text, re.MULTILINE):
            with pytest.raises(SystemExit) as stopped:
                main(shlex.split(line, comments=True))
            assert stopped.value.code == 0, line
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_name_and_default():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in boltzkit.__all__ if f"`{name}" not in page] == []
    listed = re.findall(r"^\| `(\w+)` \| `([^`]+)` \| ", page, re.MULTILINE)
    assert {name: ast.literal_eval(default) for name, default in listed} == boltzkit.RBM().get_params()
