import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from boltzkit import RBM, BernoulliRBM, datasets, diagnose, report
from boltzkit.report.shapes import guess_image_shape

HOSTILE = ["<script>alert(1)</script>", r"$\frac{$", '" onerror="x', "$5-$10", "年龄", "bell\x07"]
OF_A_DIAGNOSIS = ["samples", "marginals", "correlations", "pca", "scores", "nearness", "hidden_activity", "mixing"]
OF_A_DIAGNOSIS += ["energies", "giveaways"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))
        self.sources = [value for name, value in self.attributes if name in ("src", "href")]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text

    def pictures(self):
        return [ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in self.sources]


def diagnosis_of(rows):
    model = RBM(4, n_iter=3, random_state=0).fit(rows[40:])
    return diagnose(model, rows[:40], rows[40:], n_samples=60)


def new_axes():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def images():
    return diagnosis_of(datasets.digits().train[:300])


def test_users_text_stays_text_in_the_page_and_its_pictures(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({HOSTILE[0]: random.choice(HOSTILE, 200), HOSTILE[1]: random.normal(size=200)})
    table[HOSTILE[2]] = random.choice([0, 1, np.nan], 200)
    table[HOSTILE[3]] = table[HOSTILE[0]]  # a rule that samples break
    report.write_report(found := diagnosis_of(table), path := tmp_path / "r.html", title=HOSTILE[0], about=HOSTILE)
    page = Page(path)
    assert HOSTILE[0] in found["classifier"].summary in page.text
    (bars,) = (set(each.itertext()) for each in page.pictures() if "classifier" in "".join(each.itertext()))
    assert set(table) <= bars
    assert "script" not in page.tags and "onerror" not in dict(page.attributes)
    assert all(text in page.text for text in HOSTILE)
    drawn = {text for picture in page.pictures() for text in picture.itertext()}
    assert {*HOSTILE[:5], "bell "} <= drawn


def test_scores_that_differ_only_by_rounding_are_drawn():
    found = diagnose(RBM.from_parameters([[0, 0]], [0, 0], [0]), np.tile([[0, 0], [1, 1]], (10, 1)), n_samples=20)
    assert report.plot_scores(found, new_axes()).has_data()


def test_the_page_shows_real_rows_only_when_asked(images, tmp_path):
    table = pd.DataFrame({"size": np.random.default_rng(0).normal(5e5, 1e5, 200).round(), "flag": [0, 1] * 100})
    for show_rows in (False, True):
        report.write_report(
            diagnosis_of(table), path := tmp_path / "r.html", **{"show_rows": True} if show_rows else {}
        )
        text = Page(path).text
        assert sum(f"{size:.0f}" in text for size in table["size"]) == 6 * show_rows
        ax = report.plot_samples(images, new_axes(), show_rows=show_rows)
        assert len(ax.texts) == 1 + show_rows == round(ax.images[0].get_array().shape[1] / 75)


def test_the_page_needs_no_other_file(images, tmp_path):
    report.write_report(images, path := tmp_path / "r.html")
    page = Page(path)
    assert images.verdict in page.text and "Light pixels" in page.text
    assert len(page.sources) == 13 and all(source.startswith("data:image/") for source in page.sources)


def test_a_model_from_elsewhere_with_one_column_gets_a_page(tmp_path):
    found = diagnose(BernoulliRBM.from_parameters([[1]], [0], [0]), np.ones((3, 1)), n_samples=20)
    report.write_report(found, path := tmp_path / "r.html")
    assert "Learning" not in Page(path).text and found.verdict in Page(path).text


@pytest.mark.parametrize("name", OF_A_DIAGNOSIS)
def test_a_plot_draws_on_the_axes_that_it_is_given(images, name):
    assert getattr(report, f"plot_{name}")(images, ax := new_axes()) is ax
    assert ax.has_data()


def test_plots_show_the_models_own_numbers(images):
    model = images.evidence.model
    assert list(report.plot_learning_curve(model, new_axes()).lines[0].get_ydata()) == model.history_["score"]
    points = report.plot_marginals(images, new_axes()).collections[0].get_offsets().data
    assert points[:, 0] == pytest.approx(datasets.digits().train[40:300].mean(0))
    assert points[:, 1] == pytest.approx(images.evidence.samples.mean(0))


def test_a_heat_map_puts_each_weight_beside_its_name():
    table = pd.DataFrame({"size": np.arange(20.0), "kind": ["a", "b"] * 10, "flag": [0, 0, 1, 1] * 5})
    model = RBM(1, n_iter=1).fit(table)
    model.components_[0] = 0.5, 1, 3, -2
    ax = report.plot_filters(model, new_axes())
    shown = zip((label.get_text() for label in ax.get_yticklabels()), ax.images[0].get_array()[:, 0], strict=True)
    assert dict(shown) == {"size": 0.5, "kind=a": -1, "kind=b": 1, "flag": -2}


def test_a_logo_puts_exciting_letters_above_the_line():
    found = diagnosis_of(pd.DataFrame(np.random.default_rng(0).choice(list("ACGT"), (100, 6))))
    assert len(report.plot_samples(found, new_axes()).collections[0].get_paths()) == 2 * 10 * 6
    model = found.evidence.model
    model.components_[:] = 0
    model.components_[0, [4, 21]] = 2, -1
    letters = report.plot_filters(model, new_axes(), n_units=1).collections[0].get_paths()
    centres = [letter.get_extents().get_points().mean(0) for letter in letters]
    assert np.array(centres) == pytest.approx(np.array([[1, 0.22], [5, -0.11]]), abs=0.01)


def test_flattened_images_are_recognised_and_other_rows_are_not():
    random = np.random.default_rng(0)
    noise = random.normal(size=(200, 14, 10))
    blurred = sum(np.roll(noise, (down, across), (1, 2)) for down in range(3) for across in range(3))
    assert guess_image_shape(blurred.reshape(200, -1)) == (14, 10)
    assert guess_image_shape(noise.reshape(200, -1)) is None
    assert guess_image_shape(random.normal(size=(200, 64)).cumsum(1)) is None
