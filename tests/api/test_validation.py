import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import trialfuse as tf
from trialfuse.analyses.folds import Folds
from trialfuse.analyses.validation.held_out import hold_out


def fitted(rows=(1000, 150), options=None, **shape):
    shape = {"covariates": 2} | shape
    sim = tf.simulate(observational_rows=rows[0], trial_rows=rows[1], seed=5, **shape)
    return tf.fit(sim.observational, sim.trial, **sim.roles | (options or {}))


def without_covariates(rng, means, sizes):
    arm = np.repeat(np.arange(len(means)), sizes)
    return pd.DataFrame({"a": arm, "y": np.take(means, arm) + rng.standard_normal(len(arm))})


def words(result):
    return " ".join(str(result).split())


def plain_fit(registry, trial, **options):
    return tf.fit(registry, trial, treatment="a", outcome="y", covariates=[], **options)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"missing": 0.2}, {"better": "lower"}),
        ({"family": "ordinal", "arms": 3}, {"better": "higher"}),
        ({"family": "categorical"}, {"better": "higher"}),
        ({"family": "continuous", "untreated_only": True}, {"borrowing": "none"}),
        ({"factors": 2}, {"family": "table", "better": "lower"}),
    ],
)
def test_every_family_prints_plots_and_exports(shape, options):
    fit = fitted(options=options, **shape)
    validation, sensitivity = fit.validate(2), fit.sensitivity()
    assert np.isfinite(validation.table.drop(columns="method")).all(axis=None)
    assert validation.calibration["people"].sum() == 150
    assert validation.calibration["people"].min() >= 20
    assert ("observational" in set(validation.table["method"])) != ("untreated_only" in shape)
    if "better" in options and fit.family != "categorical":
        assert validation.policies["share"].sum() == pytest.approx(1)
    else:
        with pytest.raises(tf.InputError, match=r"unordered|`better`"):
            _ = validation.policies
    for result in (validation, sensitivity):
        assert json.loads(result.to_json())["answer"][0][:40] in words(result)
        assert result.plot().axes
    for line in sensitivity.record.lines:
        # At the bias that the trial measured, the observational table has nothing to add.
        effect, lower, upper = line.at(np.array([line.measured.bias]))[0]
        assert effect == pytest.approx(line.anchored[0], abs=2e-3)
        assert upper - lower < line.anchored[2] - line.anchored[1]


def test_losses_and_calibration_match_their_definitions():
    fit = fitted()
    folds, found = Folds.of(fit.with_rows(), 5), fit.validate()
    held, event = hold_out(folds), folds.scores.trial.outcome
    fused, alone = (-stats.bernoulli.logpmf(event, held[name][1]) for name in ("fused", "trial"))
    row = found.table.set_index("method").loc["trial"]
    assert row["loss"] == pytest.approx(alone.mean())
    assert row["standard_error"] == pytest.approx(stats.sem(alone - fused))
    limits = stats.t.interval(0.95, 149, np.mean(alone - fused), row["standard_error"])
    assert tuple(row[["lower", "upper"]]) == pytest.approx(limits, abs=0.2 * row["standard_error"])
    assert ("cannot tell" in words(found)) == (row["lower"] < 0 < row["upper"])
    lowest = event[np.argsort(held["fused"][1])[:30]]
    # The group's people come from both arms, whose spreads are estimated apart.
    wilson = proportion_confint(lowest.sum(), 30, method="wilson")
    assert tuple(found.calibration.loc[0, ["lower", "upper"]]) == pytest.approx(wilson, abs=1e-3)


def test_clusters_widen_the_intervals_as_their_means_do():
    rng, site = np.random.default_rng(0), np.arange(400) // 20
    trial = pd.DataFrame({"site": site, "a": site % 2})
    trial["y"] = rng.normal(size=20)[site] + 0.3 * rng.normal(size=400)
    found = plain_fit(without_covariates(rng, (0, 0), 500), trial, cluster="site").validate().record
    for row in found.calibration_by_arm.itertuples():
        means = trial[trial["a"] == row.arm].groupby("site")["y"].mean()
        limits = stats.t.interval(0.95, 9, means.mean(), means.sem())
        short_side = int(means.skew() < 0)
        assert (row.lower, row.upper)[short_side] == pytest.approx(limits[short_side])


@pytest.mark.parametrize("design", ["drop-out", "weights"])
def test_calibration_is_for_everyone_whom_the_trial_stands_for(design):
    rng, x = np.random.default_rng(0), np.arange(2000) // 2 % 2
    everyone = without_covariates(rng, (0, 0), 1000).assign(x=x)
    everyone["y"] += 2 * x
    seen, roles = (x == 0) | (np.arange(2000) % 16 < 4), {"treatment": "a", "outcome": "y"}
    trial = everyone.assign(y=everyone["y"].where(seen))
    if design == "weights":
        trial, roles["sampling_weights"] = everyone.assign(w=1 + 3 * x)[seen], "w"
    found = tf.fit(None, trial, **roles, covariates=["x"]).validate(2).record
    assert found.people == seen.sum() and trial["y"].mean() < 0.5
    np.testing.assert_allclose(found.calibration_by_arm[["observed", "predicted"]], 1, atol=0.2)


def test_forced_pooling_of_a_confounded_table_is_shown_to_hurt():
    options = {"borrowing": "pooled"}
    found = fitted((3000, 300), options, family="continuous", bias=1.5).validate()
    assert "Borrowing hurt" in words(found) and "too high under treatment = 1" in words(found)


def test_a_trial_without_events_proves_nothing():
    registry = pd.DataFrame({"a": [0, 1] * 1000, "y": [1] * 40 + [0] * 1960})
    trial = pd.DataFrame({"a": [0, 1] * 20, "y": 0})
    found = plain_fit(registry, trial, better="lower").validate()
    assert "cannot tell whether borrowing helped" in words(found)
    assert found.policies["gain_upper"].max() > 1.96 * np.sqrt(2 * 0.015 / 20)


def test_a_sound_table_is_shown_to_help():
    found = fitted((3000, 100), family="continuous", covariates=12, relevant=12).validate(2)
    assert "Borrowing helped" in words(found)
    assert found.record.slope[1] < 1 < found.record.slope[2]


@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
def test_the_value_of_treating_by_benefit_is_the_true_one(better, sign):
    shape = {"family": "continuous", "effect": 0.0, "modification": 1.0, "allocation": [3, 1]}
    policies = fitted((2000, 3000), {"better": better}, **shape).validate(2).policies
    gain = stats.norm.pdf(0)  # E max(x, 0)
    np.testing.assert_allclose(policies["gain"][1:], gain, atol=0.08)
    assert (policies["gain_lower"][1:] < gain).all() and (policies["gain_upper"][1:] > gain).all()
    assert policies["estimate"][0] - policies["estimate"][1] == pytest.approx(
        sign * policies["gain"][1]
    )


def test_counts_validate_like_the_people_they_count():
    sim = tf.simulate(covariates=2, factors=2, observational_rows=2000, trial_rows=1500, seed=2)
    counted = (t.value_counts().reset_index(name="n") for t in (sim.observational, sim.trial))
    by_count = tf.fit(*counted, **sim.roles, weights="n").validate()
    by_person = tf.fit(sim.observational, sim.trial, **sim.roles).validate()
    assert by_count.record.people == 1500
    np.testing.assert_allclose(by_count.table["loss"], by_person.table["loss"], atol=0.005)
    errors = by_count.table["standard_error"][1], by_person.table["standard_error"][1]
    assert errors[0] == pytest.approx(errors[1], rel=0.4)


def test_default_results_outlive_the_rows():
    fit = fitted()
    texts = str(fit.validate()), str(fit.sensitivity([0.0, 0.1]))
    saved = tf.Fit(fit.record, fit.boundary, fit.summaries.given(analysis=None))
    assert (str(saved.validate()), str(saved.sensitivity([0.1, 0.0]))) == texts
    with pytest.raises(tf.InputError, match="no rows"):
        saved.validate(3)
    for wrong in (1, 2.5, "5", 51):
        with pytest.raises(tf.InputError, match="`folds`"):
            fit.validate(wrong)
    for wrong in ([], ["a"], [np.nan], [5.0]):
        with pytest.raises(tf.InputError, match="`biases`"):
            fit.sensitivity(wrong)


def test_a_known_bias_gives_the_precision_weighted_effect():
    rng = np.random.default_rng(0)
    registry, trial = (without_covariates(rng, m, n) for m, n in [((0, 0.6), 900), ((0, 0.4), 300)])
    found = plain_fit(registry, trial).sensitivity([-0.2, 0.0, 0.3])
    effects = [t.groupby("a")["y"].mean().diff()[1] for t in (registry, trial)]
    precisions = np.array([1 / (t.groupby("a")["y"].sem() ** 2).sum() for t in (registry, trial)])
    half, table = 1.96 / np.sqrt(precisions.sum()), found.table
    expected = [np.average([effects[0] - b, effects[1]], weights=precisions) for b in table["bias"]]
    np.testing.assert_allclose(table["estimate"], expected, atol=0.006)
    np.testing.assert_allclose(table["upper"] - table["estimate"], half, rtol=0.02)
    distances = np.abs(table["bias"] - (effects[0] - effects[1])) / np.sqrt((1 / precisions).sum())
    assert list(table["ruled_out"]) == list(distances > 1.96)
    tipping = (expected[1] - half) * precisions.sum() / precisions[0]
    assert found.tipping["bias"][0] == pytest.approx(tipping, abs=0.01)


@pytest.mark.parametrize(("held", "sign"), [(0, 1), (1, -1)])
def test_a_table_of_one_arm_has_its_bias_in_that_arms_level(held, sign):
    rng = np.random.default_rng(1)
    registry = without_covariates(rng, (0, 0), (900, 0)).assign(a=held)
    trial = without_covariates(rng, (0, 0.4), 300)
    table = plain_fit(registry, trial).sensitivity([0.0, 0.2]).table
    shared, other = trial["y"][trial["a"] == held], trial["y"][trial["a"] != held]
    precisions = np.array([registry["y"].sem(), shared.sem()]) ** -2
    levels = [
        np.average([registry["y"].mean() - bias, shared.mean()], weights=precisions)
        for bias in table["bias"]
    ]
    np.testing.assert_allclose(
        table["estimate"], sign * (other.mean() - np.array(levels)), atol=0.006
    )
    half = 1.96 * np.sqrt(other.sem() ** 2 + 1 / precisions.sum())
    np.testing.assert_allclose(table["upper"] - table["estimate"], half, rtol=0.02)


def test_arms_that_the_table_lacks():
    rng = np.random.default_rng(2)
    trial = without_covariates(rng, (0, 0.3, 0.6), 80)
    two = plain_fit(without_covariates(rng, (0, 0.3), 400), trial).sensitivity().record
    assert [(line.measured.arm, line.measured.against) for line in two.lines] == [(1, 0), (0, None)]
    one = plain_fit(without_covariates(rng, (0, 0.3), (0, 400)), trial).sensitivity()
    assert one.record.untouched == (2,) and "holds neither a = 2" in words(one)
