"""A sound registry beside a trial whose early deaths it missed, or whose compliers are sicker."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trialfuse as tf
from trialfuse.loading.horizon import _seen_span
from trialfuse.outcomes.product_limit import FollowUp

ROLES = {"treatment": "arm", "outcome": "y", "covariates": ["x"]}
TIMED = ROLES | {"event": "event", "entry": "entry", "horizon": 1, "cause": 1}
pytestmark = pytest.mark.filterwarnings("ignore:.*(from the trial|just after)")


def row(fit, estimator, measure):
    return fit.effects(measure=measure).query("estimator == @estimator").iloc[0]


def agrees(fit, truth, measure):
    found, gap = row(fit, "observational", measure), fit.verdict.leading
    return abs(found["estimate"] - truth) < 3.5 * found["standard_error"] and (
        abs(gap.bias) < 3.5 * gap.standard_error
    )


def operated(rng, rows, entry=None, rival=1e-9, ratio=0.5, end=2.0, on_entry=False):
    """A fifth of the treated die within days. The later hazard is 0.4, doubled by x."""
    x, arm = rng.integers(2, size=(2, rows))
    later = rng.exponential(size=rows) / (0.4 * (1 + x) * ratio**arm)
    entries = entry(arm) if entry else 0.0
    days = entries * on_entry + rng.uniform(0, 0.04, rows)
    early = np.where(rng.random(rows) < 0.2 * arm, days, np.inf)
    ends = np.array(
        [np.full(rows, end), np.minimum(early, later), rng.exponential(1 / rival, rows)]
    )
    frame = pd.DataFrame({"x": x, "arm": arm, "y": ends.min(axis=0), "event": ends.argmin(axis=0)})
    return frame.assign(entry=entries).query("y > entry")


def risk(x, arm, rival=0.0):
    """By time one, but for the competing events of the first days."""
    rate = 0.4 * (1 + np.asarray(x)) * 0.5**arm
    return 0.2 * arm + (1 - 0.2 * arm) * rate / (rate + rival) * -np.expm1(-rate - rival)


SHAPES = {
    "deaths follow entry": lambda rng: {
        "entry": lambda a: a * rng.uniform(0, 0.4, len(a)),
        "on_entry": True,
    },
    "the treated enter late": lambda rng: {"entry": lambda a: a * rng.uniform(0.1, 0.5, len(a))},
    "all enter late": lambda rng: {"entry": lambda a: rng.uniform(0.2, 0.5, len(a))},
    "entry thins out": lambda rng: {"entry": lambda a: a * rng.gamma(3, 0.1, len(a))},
    "competing causes": lambda rng: {"entry": lambda a: a * 0.3, "rival": 0.4},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_time_before_entry_comes_from_the_trial(shape):
    rng = np.random.default_rng(0)
    rival = (given := SHAPES[shape](rng)).get("rival", 1e-9)
    fit = tf.fit(operated(rng, 8000, **given), operated(rng, 3000, rival=rival), **TIMED)
    truth = np.mean(risk([0, 1], 1, rival) - risk([0, 1], 0, rival))
    assert agrees(fit, truth, "risk_difference")
    assert ("events_after_entry" in [each.code for each in fit.findings]) == ("on_entry" in given)
    # No less than the error of the trial's early deaths, and less than that of all of them.
    errors = [row(fit, name, "risk_difference") for name in ("observational", "anchored")]
    assert 0.6 * np.sqrt(0.2 * 0.8 / 1500) < errors[0]["standard_error"]
    assert errors[0]["standard_error"] < errors[1]["standard_error"]


def test_a_bias_after_entry_is_still_found_at_its_size():
    rng = np.random.default_rng(1)
    registry = operated(rng, 8000, lambda arm: 0.2 * arm, ratio=1.0)
    gap = tf.fit(registry, operated(rng, 3000), **TIMED).verdict.leading
    rates = np.array([0.4, 0.8])
    truth = np.mean(0.8 * np.exp(-0.1 * rates) * (np.exp(-0.4 * rates) - np.exp(-0.8 * rates)))
    assert gap.lower > 0 and gap.bias == pytest.approx(truth, abs=3.5 * gap.standard_error)


def test_the_time_after_follow_up_comes_from_the_trial():
    rng = np.random.default_rng(2)
    trial = operated(rng, 3000)
    relapsed = (trial["arm"] == 1) & (trial["y"] > 0.8) & (rng.random(len(trial)) < 0.3)
    trial.loc[relapsed, ["y", "event"]] = 0.8, 1
    fit = tf.fit(operated(rng, 8000, end=0.6), trial, **TIMED)
    truth = np.mean(1 - 0.7 * (1 - risk([0, 1], 1)) - risk([0, 1], 0))
    assert agrees(fit, truth, "risk_difference")
    assert "short_follow_up" in [each.code for each in fit.findings]


def test_a_persons_limits_hold_early_deaths_that_follow_no_covariate(tmp_path):
    rng = np.random.default_rng(3)
    tables = [operated(rng, 8000, lambda arm: 0.2 * arm), operated(rng, 6000)]
    fit, people = tf.fit(*tables, **TIMED), pd.DataFrame({"x": [0, 1]})
    found = fit.predict(people, do=1, time=0.1)
    truth = 1 - 0.8 * np.exp(-0.02 * np.array([1, 2]))
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()
    loaded = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    pd.testing.assert_frame_equal(loaded.predict(people, do=1, time=0.1), found)


def test_people_wait_after_entry_whether_or_not_they_are_streamed(tmp_path):
    rng = np.random.default_rng(9)
    registry = operated(rng, 20_000, **SHAPES["deaths follow entry"](rng))
    registry.to_parquet(path := tmp_path / "registry.parquet", index=False)
    trial = operated(rng, 500)
    held, streamed = (
        tf.fit(table, trial, **TIMED, memory=memory).predict(trial[:5], do=1)
        for table, memory in ((registry, 2.0), (path, 0.002))
    )
    pd.testing.assert_frame_equal(held, streamed, atol=0.005)


def test_a_registry_that_starts_after_the_horizon_is_refused():
    rng = np.random.default_rng(4)
    with pytest.raises(tf.InputError, match="later `horizon`"):
        tf.fit(operated(rng, 2000, lambda arm: 1.2), operated(rng, 300), **TIMED)


def test_a_span_by_hand():
    """400 are at risk at most, so 40 are enough."""
    entries, times = np.arange(400) / 1000, 0.5 + np.arange(400) / 1000
    for ending, end in ((0.0, 0.86), (1.0, np.inf)):
        rows = FollowUp(times, np.full(400, ending), entries, np.zeros(400, int))
        assert _seen_span(rows, np.ones(400), 1.0, 0.0) == (0.039, end)


def test_rows_within_a_span():
    rows = FollowUp(np.array([1.0, 2, 3, 4]), np.ones(4), np.array([0.0, 0, 2.5, 3]), np.zeros(4))
    found = rows.within((1.0, 3.0))
    assert found.entries.tolist() == [1, 1, 2.5, 3] and found.times.tolist() == [1, 2, 3, 3]
    assert found.endings.tolist() == [0, 1, 1, 0]


def timed(rng, linear):
    times, ends = rng.exponential(np.exp(1.5 - linear)), rng.uniform(0.5, 3, len(linear))
    return {"y": np.minimum(times, ends), "event": 1 * (times < ends)}


# Each kind's outcomes and their mean, given a linear predictor; and its options.
LAWS = {
    "count": (lambda rng, v: {"y": rng.poisson(np.exp(v))}, np.exp, {}),
    "amount": (lambda rng, v: {"y": rng.uniform(0, 2 * np.exp(v))}, np.exp, {}),
    "continuous": (lambda rng, v: {"y": rng.normal(v)}, lambda v: v, {}),
    "binary": (
        lambda rng, v: {"y": 1 * (v - 3 > rng.logistic(size=len(v)))},
        lambda v: expit(v - 3),
        {},
    ),
    "survival": (timed, lambda v: -np.expm1(-np.exp(v - 1.5)), {"event": "event", "horizon": 1}),
}


def sicker_comply(rng, rows, kind, role, both_ways=False, effect=1.4):
    x, hidden, arm = *rng.normal(size=(2, rows)), rng.integers(2, size=rows)
    keen = x + 2 * hidden + rng.logistic(size=rows)
    took = 1 * np.where(arm, keen > -both_ways, (keen > 2.5) & both_ways)
    took = took if role == "trial" else arm
    linear = 0.4 * x + 0.7 * hidden + effect * took
    frame = pd.DataFrame({"x": x, "arm": arm, "took": took} | LAWS[kind][0](rng, linear))
    return frame.assign(mean=LAWS[kind][1](linear)).drop(columns=["took"] * (role != "trial"))


def fitted(kind, registry, trial):
    options = {"family": kind, "received": "took", "trusted": ["y"], **LAWS[kind][2]}
    return tf.fit(registry, trial, **ROLES, **options)


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("kind", LAWS)
def test_sicker_compliers_are_no_bias_of_the_registry(kind, both_ways):
    rng = np.random.default_rng(5)
    registry, trial, everyone = (
        sicker_comply(rng, rows, kind, role, both_ways)
        for rows, role in ((20_000, "registry"), (15_000, "trial"), (10**6, "trial"))
    )
    fit, truth = fitted(kind, registry, trial), everyone.groupby("arm")["mean"].mean().diff()[1]
    assert agrees(fit, truth, fit.record.description.schema.outcome.difference(None).name)


@pytest.mark.parametrize("kind", LAWS)
def test_a_wrong_effect_is_found_beside_sicker_compliers(kind):
    rng = np.random.default_rng(6)
    registry = sicker_comply(rng, 8000, kind, "registry", effect=0.3)
    assert fitted(kind, registry, sicker_comply(rng, 8000, kind, "trial")).verdict.leading.upper < 0


@pytest.mark.parametrize("kind", ["continuous", "count"])
def test_untreated_controls_stand_for_more_than_those_who_stayed_untreated(kind):
    rng = np.random.default_rng(7)
    registry = sicker_comply(rng, 20_000, kind, "registry").query("arm == 0")
    gap = fitted(kind, registry, sicker_comply(rng, 20_000, kind, "trial", True)).verdict.leading
    assert abs(gap.bias) < 3.5 * gap.standard_error


def test_a_rate_ratio_multiplies_the_compliers_untreated_rate():
    """The multiplicative structural mean model in closed form, with the delta method's error."""
    rng = np.random.default_rng(8)
    registry, trial = (sicker_comply(rng, 4000, "count", role) for role in ("registry", "trial"))
    options = ROLES | {"covariates": [], "family": "count", "trusted": ["y"]}
    fit = tf.fit(registry, trial, **options, received="took")

    seen = registry.groupby("arm")["y"].agg(["mean", "sem"])
    ratio, level = seen["mean"][1] / seen["mean"][0], seen["mean"][0]
    control, offered = (trial.query(f"arm == {arm}") for arm in (0, 1))
    share, refused = offered["took"].mean(), offered["y"] * (1 - offered["took"])
    # The compliers' part of the untreated rate, moved from the trial's level to the registry's.
    part = control["y"].mean() - refused.mean() + share * (level - control["y"].mean())
    slopes = np.array([(ratio - 1) * share * level - ratio * part, ratio * part])  # in log rates
    of_registry = np.linalg.norm(slopes * seen["sem"] / seen["mean"])
    of_trial = np.hypot((1 - share) * control["y"].sem(), refused.sem())
    found = row(fit, "observational", "rate_difference")
    assert found["estimate"] == pytest.approx((ratio - 1) * part, rel=0.01)
    assert found["standard_error"] == pytest.approx(
        np.hypot(of_registry, (ratio - 1) * of_trial), rel=0.1
    )
