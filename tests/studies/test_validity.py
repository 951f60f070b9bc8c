import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import trialfuse as tf
from trialfuse.studies.runner import Execution, run_study
from trialfuse.studies.validity import grid as scenarios
from trialfuse.studies.validity.figures import figures, ratio
from trialfuse.studies.validity.real import REAL_TRIALS, in_registry
from trialfuse.studies.validity.runs import modifier, sweep, verdict
from trialfuse.studies.validity.scores import Known
from trialfuse.studies.validity.study import validity


def test_no_scenario_is_both_tuned_and_reported_on():
    parts = (scenarios.TUNING, scenarios.REPORTING, scenarios.HARD_TUNING, scenarios.HARD_REPORTING)
    assert len(scenarios.SCENARIOS) == sum(map(len, parts))


def test_a_bias_is_so_many_standard_errors():
    world = scenarios.world("continuous, n=250, p=2", 2)
    sim = world.draw(0)
    error = 2 * np.sqrt((1 + world.arguments["confounding"] ** 2) / 250)
    assert sim.truth.bias == pytest.approx(-2 * error, rel=0.05)


def test_the_excess_log_loss_is_a_divergence():
    chances = np.random.default_rng(0).dirichlet([1, 1, 1], (2, 2, 5)).transpose(0, 1, 3, 2)
    known = Known(pd.DataFrame(), chances[0], np.empty(0), np.nan)
    assert known.excess_log_loss(chances[1]) == pytest.approx(
        stats.entropy(*chances, axis=1).mean()
    )
    normal = Known(pd.DataFrame(), np.zeros((2, 1, 5)), np.empty(0), 4.0)
    assert normal.excess_log_loss(np.ones((2, 1, 5))) == pytest.approx(1 / 8)


def test_a_ratios_error_is_the_jackknifes():
    rng = np.random.default_rng(0)
    runs = pd.DataFrame({"run": np.arange(400) % 200, "base": rng.gamma(4, size=400)})
    runs["loss"] = runs["base"] * rng.random(400)
    sums = runs.groupby("run").sum()
    without = (sums.sum() - sums).eval("loss / base")
    found = ratio(runs, "loss", "base")
    assert found.estimate == pytest.approx(runs["loss"].sum() / runs["base"].sum())
    assert found.error == pytest.approx(np.sqrt(199 * without.var(ddof=0)), rel=0.01)


def test_the_figures_tell_borrowing_from_pooling():
    rows = [
        {"scenario": "continuous, n=60, p=9, unequal", "bias": bias, "run": run}
        for bias in (0, "gross")
        for run in range(3)
    ]
    runs = pd.DataFrame([row | sweep(row["run"], row["scenario"], row["bias"]) for row in rows])
    runs = runs.assign(experiment="sweep", failure=None)
    names = ["Sound registry: loss over trial_ridge", "All biases: loss over trial_ridge, highest"]
    assert (figures(runs).loc[names, "estimate"] < [0.1, 2]).all()
    pooled = figures(runs.assign(trialfuse_loss=runs["pooling_loss"])).loc[names]
    assert (pooled["estimate"] < [0.1, 2]).tolist() == [True, False]
    assert pooled["where"].iloc[1].endswith("bias gross")


def test_a_large_trial_reaches_a_verdict_and_a_modifier_is_found():
    assert verdict(0, "continuous", 8000, 0) == {"consistent": True, "conflict": False}
    assert verdict(0, "continuous", 8000, 2) == {"consistent": False, "conflict": True}
    found = modifier(0, "continuous", 100, 0.6)
    assert found["found"]
    assert found["benefit_squared_error"] < found["trial_ridge_squared_error"]


@pytest.fixture
def voters():
    rng, size = np.random.default_rng(0), 30_000
    born, voted, mailed = rng.normal(size=size), *rng.integers(2, size=(2, size))
    return pd.DataFrame(
        {
            "messages": mailed,
            "primary2006": 1
            * (rng.random(size) < 0.2 + 0.1 * mailed + 0.3 * voted + 0.1 * (born > 0)),
            "yearofbirth": 1.0 * (born > 0),
            "primary2004": voted,
            "sex": rng.choice(["female", "male"], size),
            "hhsize": rng.integers(1, 5, size),
        }
    )


@pytest.mark.parametrize(("selection", "errors"), [("measured", 0), ("outcome, 2 SE", 2)])
def test_selection_biases_a_registry_as_much_as_it_says(voters, selection, errors):
    kept = in_registry(REAL_TRIALS["voting"], voters, selection, np.random.default_rng(1))
    found = smf.ols("primary2006 ~ messages + yearofbirth + primary2004", kept).fit()
    assert found.params["messages"] == pytest.approx(0.1 + errors / 500**0.5, abs=0.025)


def test_real_trials_are_found_by_path(voters, tmp_path):
    with pytest.raises(tf.InputError, match="none of the real trials"):
        validity(str(tmp_path))
    named = voters.assign(messages=voters["messages"].map({0: "Civic Duty", 1: "Neighbors"}))
    named[:8000].to_csv(tmp_path / "social.csv.gz")
    runs = run_study(validity(str(tmp_path)), Execution(runs=1, only=["real"], workers=1)).runs
    gross = runs.set_index("selection").loc["outcome, gross"]
    assert gross["conflict"]
    assert gross["trialfuse_loss"] < gross["pooling_loss"] / 2
