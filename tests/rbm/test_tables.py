"""Data frames with text, numbers and gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from boltzkit import RBM, BernoulliRBM, RBMClassifier, load


def quick(**parameters):
    return RBM(**{"n_components": 10, "n_iter": 150, "random_state": 0, **parameters})


def with_gaps(table, share=0.15):
    gaps = np.random.default_rng(1).random(table.shape) < share
    return table.convert_dtypes().mask(gaps), gaps


def test_types_are_chosen_and_can_be_overridden(table):
    kinds = ["categorical", "gaussian", "gaussian", "bernoulli", "binned", "categorical"]
    assert quick(n_iter=1).fit(table).visible_ == dict(zip(table, kinds, strict=True))
    rbm = quick(n_iter=1, visible={"rings": "categorical", "grant": "ignore"}).fit(table)
    assert (rbm.visible_["rings"], rbm.visible_["grant"]) == ("categorical", "ignore")
    assert rbm.unit_names_[:4] == ["kind=ash", "kind=birch", "kind=cedar", "height"]
    assert len(rbm.unit_names_) == rbm.components_.shape[1]


def test_samples_are_tables_like_the_data(table):
    samples = quick(n_iter=400).fit(table).sample(2000)
    pd.testing.assert_series_equal(samples.dtypes, table.dtypes)
    assert set(samples.kind) == set(table.kind)
    assert samples.grant.min() == 0
    assert np.mean(samples.grant == 0) == pytest.approx(np.mean(table.grant == 0), abs=0.05)
    pd.testing.assert_series_equal(*(each.groupby("kind").height.mean() for each in (samples, table)), atol=1.5)


def test_held_columns_come_back_as_given(table):
    samples = quick(n_iter=400).fit(table).sample(200, given={"kind": "cedar", "grant": 1234})
    assert set(samples.kind) == {"cedar"}
    assert set(samples.grant) == {1234}
    assert samples.height.median() == pytest.approx(20, abs=1.5)
    with pytest.raises(ValueError, match="'colour' is not among"):
        quick(n_iter=1).fit(table).sample(given={"colour": 1})


def test_impute_fills_only_the_gaps(table):
    holed, gaps = with_gaps(table)
    rbm = RBM(random_state=0).fit(holed)
    filled, draws = rbm.impute(holed), rbm.impute(holed, n_draws=2)
    for each in (filled, *draws):
        assert each.notna().all(axis=None)
        pd.testing.assert_frame_equal(each.mask(gaps), holed)
    assert not draws[0].equals(draws[1])
    assert np.mean(filled.kind[gaps[:, 0]] == table.kind[gaps[:, 0]]) > 0.9
    # A row that has lost its telling cells can be off by 20. The mean of the column is typically off by 9.
    assert (filled.height - table.height)[gaps[:, 1]].abs().median() < 2


def test_narrow_clusters_keep_their_labels():
    random = np.random.default_rng(0)
    centres, which = random.uniform(-10, 10, (9, 6)), random.integers(9, size=1500)
    table = pd.DataFrame(centres[which] + 0.2 * random.normal(size=(1500, 6))).rename(columns=str)
    samples = RBM(n_iter=50, random_state=0).fit(table.assign(kind=np.array(list("abcdefghi"))[which])).sample(900)
    np.testing.assert_allclose(samples.groupby("kind").median(), centres, atol=0.2)
    np.testing.assert_allclose(samples.kind.value_counts(), 100, atol=40)


def test_polars_in_and_out(table):
    frame = pl.from_pandas(with_gaps(table)[0]).with_columns(
        pl.col("soil").cast(pl.String).cast(pl.Enum(["sand", "loam", "clay"]))
    )
    rbm = quick(n_iter=5).fit(frame)
    assert rbm.sample(5).schema == rbm.impute(frame).schema == frame.schema
    assert rbm.impute(frame).null_count().sum_horizontal().item() == 0


def test_missing_is_not_zero():
    random = np.random.default_rng(0)
    rows = np.c_[np.where(np.arange(400) % 2, 1, np.nan), random.random((400, 3)) < 0.5]
    assert BernoulliRBM(4, random_state=0).fit(rows).sample(2000)[:, 0].mean() > 0.97


def test_columns_are_matched_by_name(table):
    rbm = quick(n_iter=3).fit(table)
    np.testing.assert_array_equal(rbm.score_samples(table), rbm.score_samples(table[table.columns[::-1]]))
    with pytest.raises(ValueError, match=r"missing: \['rings'\]"):
        rbm.score(table.drop(columns="rings"))


def test_an_unseen_label_is_named(table):
    with pytest.raises(ValueError, match="Column 'kind' has the label 'oak'"):
        quick(n_iter=1).fit(table).score(table.replace({"kind": {"ash": "oak"}}))


@pytest.mark.parametrize(
    "identifier", [lambda n: f"tree {n}", lambda n: pd.Timestamp(2020, 1, 1) + pd.Timedelta(days=n)]
)
def test_an_identifier_is_left_out_and_left_alone(table, identifier):
    table["tag"] = list(map(identifier, range(len(table))))
    with pytest.warns(UserWarning, match="'tag' is left out"):
        rbm = quick(n_iter=2).fit(table)
    assert rbm.components_.shape[1] < 40
    pd.testing.assert_frame_equal(rbm.impute(table), table)
    assert rbm.sample(3).tag.isna().all()


def test_a_binned_column_has_a_normalised_probability(table):
    rbm = quick(n_iter=20).fit(table[["grant"]])
    values = pd.DataFrame({"grant": np.arange(-100_000, 200_000)})
    assert np.exp(rbm.score_samples(values)).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("hidden", ["bernoulli", "spin", "gaussian", "relu"])
@pytest.mark.parametrize("visible", ["bernoulli", "spin", "gaussian", "categorical", "binned", "auto"])
def test_every_method_works_or_says_why(table, visible, hidden, tmp_path):
    bits = pd.get_dummies(table[["kind", "soil"]]).astype(float)
    rows = {"auto": table, "spin": 2 * bits - 1, "binned": table[["height", "grant"]]}.get(visible, bits)[:60]
    rbm = quick(n_components=3, n_iter=4, visible=visible, hidden=hidden).fit(rows).partial_fit(rows)
    holed = with_gaps(rows[:4], 0.3)[0]
    rbm.save(tmp_path / "model")
    assert np.isfinite([rbm.score(rows), rbm.score(holed), *rbm.free_energy(holed), *rbm.transform(holed).flat]).all()
    assert load(tmp_path / "model").score(holed) == rbm.score(holed)
    for result in (rbm.sample(4), rbm.gibbs(rows[:4]), rbm.impute(holed), rbm.reconstruct(holed)):
        assert result.shape == holed.shape
        assert result.notna().all(axis=None)
    if "gaussian" in rbm.visible_.values():
        with pytest.raises(ValueError, match="no exact pseudo-likelihood"):
            rbm.pseudo_log_likelihood(rows)
    else:
        assert (rbm.pseudo_log_likelihood(rows) < 0).all()
    with pytest.raises(ValueError, match="Call impute first"):
        rbm.gibbs(holed)


def test_classifier_on_digits(digits):
    classifier = RBMClassifier(random_state=0).fit(digits.train, digits.train_labels)
    assert classifier.score(digits.test, digits.test_labels) > 0.92


def test_a_classifier_takes_a_count_that_training_saw_only_as_a_bit():
    counts = np.c_[np.arange(60) % 2, np.arange(60) % 2 * 5 + np.arange(60) % 3]
    assert RBMClassifier(4, n_iter=200, random_state=0).fit(counts, counts[:, 0]).predict([[2, 6]]) == [1]


def test_classifier_predicts_from_the_joint_model(table, tmp_path):
    features = with_gaps(table.drop(columns="kind"))[0]
    classifier = RBMClassifier(6, n_iter=100, random_state=0).fit(features, table.kind)
    joint = np.stack([classifier.rbm_.score_samples(features.assign(**{"(label)": code})) for code in range(3)], 1)
    np.testing.assert_allclose(
        classifier.predict_proba(features), np.exp(joint) / np.exp(joint).sum(1)[:, None], atol=1e-6
    )
    assert classifier.score(features, table.kind) > 0.9
    classifier.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(features), classifier.predict(features))


def test_more_gaps_in_a_row_than_an_integer_can_count():
    rows = np.tile(np.arange(200)[:, None] % 2, 130).astype(float)
    holed = np.where(np.arange(130) < 64, np.nan, rows[:4])
    np.testing.assert_array_equal(BernoulliRBM(20, n_iter=40, random_state=0).fit(rows).impute(holed), rows[:4])


def test_declared_labels_are_known_even_if_unseen(table):
    rbm = quick(n_iter=20).fit(table[table.soil != "clay"])
    scores = pd.Series(rbm.score_samples(table), table.index)
    assert -np.inf < scores[table.soil == "clay"].mean() < scores[table.soil != "clay"].mean()


def test_rounded_measurements_come_back_rounded(table):
    heights = quick(n_iter=3).fit(table.round({"height": 1})).sample(50).height
    assert (heights == heights.round(1)).all()
    assert (heights != heights.round()).any()
