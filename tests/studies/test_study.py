import numpy as np
import pytest
from scipy import stats

import trialfuse as tf
from trialfuse.studies.consistency import study as consistency
from trialfuse.studies.registry import BUILT_IN, built_in
from trialfuse.studies.thesis import study as thesis


def estimates(result):
    return result.summary.set_index("measure").estimate


def test_a_function_and_its_grid():
    def throw(seed, sides):
        return {"face": np.random.default_rng(seed).integers(1, sides + 1)}

    table = tf.study(throw, grid={"sides": [2, 6]}, runs=300, workers=1).summary
    assert (abs(table.estimate - [1.5, 3.5]) < 3 * table.error).all()


@pytest.mark.parametrize("family", ["binary", "ordinal", "categorical", "continuous"])
def test_a_plan_is_scored_against_the_truth(family):
    """With a large registry the observational error is the simulator's own true bias."""
    settings = {"family": family, "covariates": 2, "confounding": 2, "observational_rows": 5_000}
    found = estimates(tf.study({"settings": settings | {"trial_rows": 500}, "runs": 2}, workers=1))
    assert found["observational_bias"] == pytest.approx(tf.simulate(**settings).truth.bias, rel=0.1)
    assert found["observational_coverage"] == 0
    assert found["verdict_conflict"] == 1
    assert found["anchored_rmse"] < found["observational_rmse"] / 2


def test_analyses_are_compared_on_the_same_data():
    plan = {"scenario": "sepsis", "grid": {"borrowing": ["pooled", "none"]}, "runs": 1}
    pooled, alone = tf.study(plan, workers=1).runs.itertuples()
    assert pooled.trial_bias == alone.trial_bias
    assert pooled.prediction_squared_error < alone.prediction_squared_error


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("thesys", "built-in study: .*thesis"),
        ({"confounding": 1}, "no key 'confounding'"),
        ({"grid": {"confounding": 1}}, "must be a list"),
        ({"grid": {"confounding": [1, 1]}}, "twice"),
        ({"grid": {"confounding": [0, 99]}}, "confounding must be a number"),
        ({"grid": {"trial_rows": [10, -1]}}, "trial_rows must be"),
        ({"grid": {"borrowing": ["all"]}}, "`borrowing` must be"),
        ({"grid": {"slope": [1]}, "settings": {"slope": 1}}, "both fixed and in the grid"),
        ({"grid": dict.fromkeys("abcdef", range(10))}, "the limit is"),
        ({"settings": {"runs": 3}}, "at the top"),
        ({"settings": {"normal_prior": 0}}, "positive"),
        ({"analysis": "boundary", "settings": {"margin": 1}}, "no option `margin`"),
        ({"runs": 0}, "runs must be"),
    ],
)
def test_a_faulty_plan_is_refused_before_anything_is_written(plan, message, tmp_path):
    with pytest.raises(tf.InputError, match=message):
        tf.study(plan, results=tmp_path / "runs.jsonl")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_studies_have_a_figure_for_each_cell(name):
    study = built_in(name)
    assert study.name == name
    for part in study.experiments:
        assert all(len(figures) == len(part.cells) for figures in part.published.values())


def test_the_thesis_is_shown_beside_its_figures():
    result = tf.study("thesis", only=["figure-4.7", "seven-levels"], runs=1, workers=1)
    table = result.summary
    assert table.query("b == 'mean'").published.tolist() == pytest.approx([0.59, 0.81, 1])
    assert table.query("measure == 'only_true_set'").estimate.tolist() == [1, 1]
    assert result.totals == {"subset_evidences": 30 * 4 + 2 * (8 + 2 * 2)}
    assert "Figures 4.8, 5.12, 5.14" in str(result)


def test_a_sample_without_survivors_is_a_miss():
    options = {"b": [0, 0, 0, 0], "observational_rows": 1}
    assert thesis.find_boundary(0, "thesis-binary", **options)["boundary_found"] is False


def test_the_prior_check_matches_a_direct_draw():
    rng = np.random.default_rng(0)
    cuts = np.sort(rng.normal(0, 100, (2, 50_000)), axis=0)
    low, high = stats.logistic.cdf(cuts + rng.normal(0, 100 * np.sqrt(1 + 9 + 1), 50_000))
    sure = np.mean(np.maximum.reduce([low, high - low, 1 - high]) > 0.99)
    found = tf.study("thesis", only="figures-4.9-4.11", runs=50, workers=1).summary
    assert found.estimate[0] == pytest.approx(sure, abs=0.007)


@pytest.mark.parametrize("family", ["table", "binary"])
def test_large_tables_settle_the_hypotheses(family):
    assert min(consistency.weigh_hypotheses(0, family, 0, 3_000).values()) > 0.7
    assert max(consistency.weigh_hypotheses(0, family, 1, 3_000).values()) < 0.01
