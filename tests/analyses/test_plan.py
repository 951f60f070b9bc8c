import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialfuse as tf
from trialfuse.analyses.planning.protocol import Recruiter
from trialfuse.analyses.planning.world import build_world
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, Protocol

ROLES = {"treatment": "a", "outcome": "y", "covariates": "all"}
QUICK = {"splines": False, "interactions": False, "workers": 1}


def registry(rows=3000, slope=1.0, effect=0.5, covariates=1):
    """x0 explains slope² / (1 + slope²) of the variance within an arm."""
    rng = np.random.default_rng(0)
    arm = np.arange(rows) % 2
    # Made orthogonal, so that the variances hold in the table itself, whatever was drawn.
    drawn = np.column_stack([np.ones(rows), arm, rng.standard_normal((rows, covariates + 1))])
    exact = np.linalg.qr(drawn)[0][:, 2:] * np.sqrt(rows)
    frame = pd.DataFrame(exact[:, 1:]).add_prefix("x")
    return frame.assign(a=arm, y=effect * arm + slope * frame["x0"] + exact[:, 0])


def world_of(frame, scores=(1.0,), **options):
    chosen = Options(**ROLES, splines=False, interactions=False, **options)
    return build_world(load_dataset(frame, None, chosen), chosen, np.array(scores))


@pytest.fixture(scope="module")
def planned():
    options = {"borrowing": "pooled", "sizes": [160], "effect": 0.4, "biases": [0.25], "runs": 80}
    return tf.plan(registry(), **ROLES, **QUICK, **options)


@pytest.mark.parametrize(("estimator", "variance"), [("trial", 2.0), ("anchored", 1.0)])
def test_power_and_width_match_the_t_test(planned, estimator, variance):
    row = planned.table.set_index("estimator").loc[estimator]
    error, critical = np.sqrt(4 * variance / 160), stats.t.ppf(0.975, 158)
    assert row["width"] == pytest.approx(2 * critical * error, rel=0.04)
    assert abs(row["power"] - stats.nct.sf(critical, 158, 0.4 / error)) < 3 * row["power_error"]
    needed = planned.needed.set_index("estimator")["size"][estimator]
    assert needed == pytest.approx(4 * variance * (2.8016 / 0.4) ** 2, rel=0.08)


def test_the_saving_follows_r_squared(planned):
    row = planned.table.set_index("estimator").loc["anchored"]
    assert planned.record.explained == pytest.approx(0.5, abs=0.03)
    assert row["saved"] == pytest.approx(160 * (1 / (1 - 0.5) - 1), rel=0.15)
    assert row["detectable_bias"] == pytest.approx(2.8 * np.sqrt(4 / 160 + 4 / 3000), rel=0.05)


def test_bias_fools_pooling_and_not_the_anchored_analysis(planned):
    null = planned.errors[planned.errors["effect"] == 0].set_index(["estimator", "bias"])
    np.testing.assert_allclose(null["coverage"], 1 - null["false_positives"])
    assert null["false_positives"]["fused", 0.25] > 0.95
    assert null["false_positives"].drop(("fused", 0.25)).max() < 0.13
    biased = planned.verdicts.set_index("bias").loc[0.25]
    exposed = stats.norm.sf(1.96 - 0.25 / np.sqrt(4 / 160 + 4 / 3000))
    assert abs(biased["conflict"] - exposed) < 3 * biased["conflict_error"]


def test_it_prints_plots_and_exports(planned):
    assert json.loads(planned.to_json())["answer"][1][:40] in str(planned)
    assert len(planned.plot().axes) == 5


def test_an_overfitted_model_promises_no_gain():
    frame = registry(120, slope=0.0, covariates=30)
    world = world_of(frame, prior=tf.NormalPrior(10.0), always=list(frame.columns[:30]))
    assert world.explained == 0 and np.ptp(world.means[0]) < 1e-9
    assert world.noise.var() == pytest.approx(frame.groupby("a")["y"].var().mean(), rel=0.02)


@pytest.mark.parametrize("binary", [False, True])
def test_stand_ins_for_a_large_table_have_its_noise(binary):
    frame = registry(20_000, slope=0.0)
    world = world_of(frame.assign(y=frame["y"] > 0), (0.0, 1.0)) if binary else world_of(frame)
    rng, means = np.random.default_rng(1), world.means[0]
    tables = [world.sample(world.people, means, rng) for _ in range(300)]
    averages = [np.average(table.outcome, weights=table.weights) for table in tables]
    variance = np.cov(tables[0].outcome, aweights=tables[0].weights)
    assert len(world.people) <= 4000 and tables[0].weights.sum() == 20_000
    assert variance == pytest.approx(0.25 if binary else 1.0, rel=0.04)
    assert np.var(averages) == pytest.approx(variance / 20_000, rel=0.25)


@pytest.mark.parametrize("scores", [(0.0, 1.0), (0.0, 1.0, 2.0), (0.0, 1.0, 0.0)])
def test_effects_and_biases_are_what_was_asked(scores):
    frame = registry(600)
    levels = pd.qcut(frame["y"], len(scores), labels=False)
    family = "binary" if len(scores) == 2 else "ordinal" if scores[2] else "categorical"
    world = world_of(frame.assign(y=levels), scores, family=family)
    true, seen = (np.array(scores) @ means.mean(axis=2).T for means in world.responses(0.1, -0.04))
    assert (np.diff(true)[0], np.diff(seen)[0]) == pytest.approx((0.1, 0.06))
    assert true[0] == pytest.approx(seen[0])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"family": "ordinal", "arms": 3, "missing": 0.1}, {"arm": 2}),
        ({"family": "categorical"}, {"level": "b", "effect": 0.1}),
        ({"factors": 2}, {"family": "table"}),
        ({"family": "survival"}, {"dropout": 0.1}),
        ({"family": "count"}, {"cluster_size": 3, "cluster_correlation": 0.05, "take_up": 0.8}),
        ({"untreated_only": True}, {"treatment": None, "effect": -0.1}),
    ],
)
def test_every_kind_of_table(shape, options):
    sim = tf.simulate(covariates=2, observational_rows=600, seed=1, **shape)
    found = tf.plan(
        sim.observational, **sim.roles | options, **QUICK, sizes=60, runs=10, biases=[0]
    )
    assert np.isfinite(found.table.drop(columns="estimator")).all(axis=None)
    widths = found.table.set_index("estimator")["width"]
    assert widths["fused"] < widths["trial"] and found.errors["coverage"].mean() > 0.8
    assert ("Left out" in str(found)) == ("arm" in options)


@pytest.mark.parametrize(
    ("design", "variance"),
    [
        ({"cluster_size": 10, "cluster_correlation": 0.2}, 2 * (1 + 9 * 0.2)),
        ({"dropout": 0.4}, 2 / 0.6),
        ({"strata": ["x0"]}, 2 - 0.793),  # thirds hold that share of a normal's variance
        ({"take_up": 0.5}, 2.02),
    ],
)
def test_a_design_changes_the_size_as_its_formula_says(design, variance):
    more = {"sizes": [800], "effect": 0.4, "biases": [0], "runs": 10}
    found = tf.plan(registry(1000), **ROLES, **QUICK, **more, **design)
    expected = 4 * variance * (2.8016 / 0.4 / design.get("take_up", 1)) ** 2
    row = found.needed.iloc[0]
    assert abs(row["size"] - expected) < 0.05 * expected + 3 * row["size_error"]
    assert found.errors["coverage"].mean() > 0.75 and found.to_dict()["treated_share"] == 0.5


def test_a_rare_outcomes_clusters_keep_its_risk_and_have_their_correlation():
    frame = registry(2000)
    world = world_of(frame.assign(y=frame["y"] > 2), (0.0, 1.0))
    recruiter = Recruiter.of(world, Protocol(cluster_size=20, cluster_correlation=0.05), ())
    trial = recruiter.trial(world.responses(0, 0)[0], 40_000, np.random.default_rng(0))
    assert trial.outcome.mean() == pytest.approx(world.level(world.means[0]), abs=0.007)
    inflation = 20 * trial.outcome.reshape(-1, 20).mean(axis=1).var() / trial.outcome.var()
    assert inflation == pytest.approx(1 + 19 * 0.05, rel=0.15)


def test_times_to_an_event_keep_the_tables_censoring_and_the_asked_risks():
    rng, frame = np.random.default_rng(0), registry(1500)
    times, ends = rng.weibull(1.5, 1500) * np.exp(0.5 * frame["x0"]), rng.uniform(0, 3, 1500)
    frame = frame.assign(y=np.minimum(times, ends), died=1 * (times <= ends))
    world = world_of(frame, (1.0, 0.0), event="died", horizon=1.0)
    trial = Recruiter.of(world, Protocol(), ()).trial(world.responses(-0.1, 0)[0], 40_000, rng)
    data = (
        stats.CensoredData.right_censored(t.outcome, t.extras["event"] == 0)
        for t in (trial.take(trial.arm == arm) for arm in (0, 1))
    )
    control, treated = (stats.ecdf(each).cdf.evaluate(1.0) for each in data)
    assert (control, treated - control) == pytest.approx(((times <= 1).mean(), -0.1), abs=0.05)
    assert treated - control == pytest.approx(-0.1, abs=0.02)
    assert world.noise.mean() == pytest.approx(1.5, abs=0.15)


def test_workers_and_clusters_change_nothing(request):
    if request.config.getoption("--stream"):
        pytest.skip("Other processes keep the usual stream.")
    distributed = pytest.importorskip("distributed")
    options = ROLES | QUICK | {"sizes": [40], "runs": 10, "biases": [0]}
    alone = tf.plan(registry(200), **options).table
    pd.testing.assert_frame_equal(alone, tf.plan(registry(200), **options | {"workers": 2}).table)
    local = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with distributed.Client(**local, set_as_default=False) as client:
        found = tf.plan(registry(200), **options | {"workers": None, "scheduler": client})
    pd.testing.assert_frame_equal(alone, found.table)


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ({"effect": 0}, "cannot be zero"),
        ({"effect": 5}, "five percentage points are 0.05"),
        ({"sizes": [12.5]}, "whole number"),
        ({"sizes": [20], "treated_share": 0.1}, "larger `sizes`"),
        ({"runs": 1}, "`runs`"),
        ({"arm": 0}, "`arm`"),
        ({"level": 1}, "unordered"),
        ({"treatment": None}, "`effect`"),
        ({"cluster": "x0"}, "`cluster_size`"),
        ({"cluster_size": 10}, "`cluster_correlation`"),
        ({"cluster_size": 10, "cluster_correlation": 0.1, "sizes": [60]}, "5 clusters"),
        ({"cluster_size": 10, "cluster_correlation": 0.85}, "Give one below"),
        ({"dropout": 20}, "`dropout`"),
        ({"take_up": 0}, "`take_up`"),
        ({"strata": ["site"]}, "Add it to `covariates`"),
        ({"size": 100}, "no option `size`"),
    ],
)
def test_what_can_be_mended_is_named(options, mend):
    frame = registry(200)
    with pytest.raises(tf.InputError, match=mend):
        tf.plan(frame.assign(y=frame["y"] > 0), **ROLES | QUICK | options)
