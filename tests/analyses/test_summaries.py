"""The report's aggregates against the public predictions, the raw rows and the truth."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.saving.schema import SUMMARIES


@pytest.fixture(scope="module")
def sim():
    return tf.simulate(
        observational_rows=5000, trial_rows=450, covariates=3, relevant=2, modification=1.0
    )


@pytest.fixture(scope="module")
def fit(sim):
    return tf.fit(sim.observational, sim.trial, **sim.roles)


def test_a_curve_is_the_mean_prediction_with_the_covariate_set(sim, fit):
    (curve,) = fit.complete_summaries().modifiers
    both = pd.concat([sim.observational, sim.trial])["x1"]
    assert (curve.values[0], curve.values[-1]) == pytest.approx(
        both.quantile([0.05, 0.95]), abs=0.01
    )
    for place in (0, 5, -1):
        people = sim.trial.assign(x1=curve.values[place])
        means = [fit.predict(people, do=arm)["estimate"].mean() for arm in (0, 1)]
        assert curve.means[:, place, 0] == pytest.approx(means, abs=0.02)
        assert curve.effects[1, place, 0] == pytest.approx(means[1] - means[0], abs=0.01)
    estimate, lower, upper = curve.effects[1].T
    assert np.all((lower < estimate) & (estimate < upper))


def test_curves_and_influence_follow_a_known_line():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"weak": rng.normal(size=3000), "strong": rng.normal(size=3000)})
    rows["arm"] = rng.choice(["a", "b"], 3000)
    rows["y"] = rows["weak"] + 3 * rows["strong"] + 2 * (rows["arm"] == "a") + rng.normal(size=3000)
    roles = {"treatment": "arm", "outcome": "y", "covariates": "all", "control": "b"}
    found = tf.fit(rows[300:], rows[:300], **roles).complete_summaries()

    assert [curve.covariate for curve in found.curves] == ["strong", "weak"]
    strong = found.curves[0]
    assert np.polyfit(strong.values, strong.means[0, :, 0], 1)[0] == pytest.approx(3, abs=0.1)
    assert strong.effects[0, :, 0] == pytest.approx(2, abs=0.15)
    assert found.benefits[0].arm == "a"
    assert found.benefits[0].surely_higher == pytest.approx(1)


def test_the_histogram_summarizes_each_persons_benefit(sim, fit):
    (benefit,) = fit.complete_summaries().benefits
    people = fit.benefit(sim.trial)
    assert benefit.deciles == pytest.approx(people["estimate"].quantile([0.1, 0.5, 0.9]), abs=0.005)
    assert benefit.surely_lower == pytest.approx((people["upper"] < 0).mean())
    assert benefit.surely_higher == pytest.approx((people["lower"] > 0).mean())
    assert benefit.shares.sum() == pytest.approx(1)
    assert benefit.shares[:8].sum() == pytest.approx((people["estimate"] < benefit.edges[8]).mean())


def test_subgroups_agree_with_effects_by(fit):
    prognosis, by_x1, *_ = fit.complete_summaries().subgroups
    expected = fit.effects(by="x1").query(
        "measure == 'risk_difference' and estimator in ('anchored', 'fused')"
    )
    columns = ["people", "estimate", "lower", "upper"]
    assert by_x1.effects[columns].to_numpy() == pytest.approx(expected[columns].to_numpy())
    assert list(prognosis.effects["people"]) == pytest.approx([150] * 6, abs=5)  # cuts are shared


def test_small_groups_are_counted_and_not_shown():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"site": rng.choice(["a", "b", "rare"], 3000, p=[0.48, 0.48, 0.04])})
    rows["arm"] = rng.integers(2, size=3000)
    rows["y"] = 2.0 * (rows["site"] == "a") + rng.normal(size=3000)
    fit = tf.fit(rows[200:], rows[:200], treatment="arm", outcome="y", covariates="all")
    split = fit.complete_summaries().subgroups[-1]
    assert set(split.effects["group"]) == {"a", "b"}
    assert split.left_out == (rows["site"][:200] == "rare").sum() > 0


def test_nothing_that_is_kept_is_as_long_as_the_trial(sim, fit):
    def lengths(value):
        if dataclasses.is_dataclass(value):
            value = list(vars(value).values())
        if isinstance(value, np.ndarray | pd.DataFrame):
            yield from value.shape
        elif isinstance(value, list | tuple):
            yield len(value)
            for item in value:
                yield from lengths(item)

    fit.complete_summaries()
    assert (
        12
        <= max(
            lengths(
                [getattr(fit.summaries, name) for name in SUMMARIES if name != "boundary_findings"]
            )
        )
        < len(sim.trial) / 4
    )
