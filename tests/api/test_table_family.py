import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import dirichlet_tables as direct

import trialfuse as tf
from trialfuse.models.counts import cells as table_counts
from trialfuse.models.counts import search as table_search

ROLES = {"treatment": "x", "outcome": "y", "covariates": "all", "family": "table"}


def people(count, seed, *, trial=False, hidden=0.0, arms=2, outcomes=2, noise=1):
    """a confounds, b only predicts, and `hidden` confounds unseen."""
    rng = np.random.default_rng([seed, trial])
    a, b, u = rng.integers(2, size=count), rng.integers(3, size=count), rng.normal(size=count)
    pull = 0 if trial else 1.5 * a - 0.75 + hidden * u
    x = (pull + rng.logistic(size=count) > 0) * rng.integers(1, arms, size=count)
    latent = 2 * a + 1.2 * b + 0.8 * x - 2.6 + hidden * u + rng.logistic(size=count)
    y = np.digitize(latent, np.arange(outcomes - 1) - (outcomes - 2) / 2)
    others = {f"n{i}": rng.integers(2, size=count) for i in range(noise)}
    return pd.DataFrame({"a": a, "b": b, **others, "x": x, "y": y})


def tables(rows=600, trial_rows=120, seed=0, **basis):
    return people(rows, seed, **basis), people(trial_rows, seed, trial=True, **basis)


def totals(fit):
    return fit.hypotheses.groupby("hypothesis")["probability"].sum()


def risk_differences(fit):
    return fit.effects().query("measure == 'risk_difference'").set_index("estimator")


@pytest.mark.parametrize(
    "basis", [{}, {"hidden": 1.5}, {"arms": 3, "outcomes": 3}, {"rows": 60, "trial_rows": 30}]
)
def test_matches_a_direct_computation_of_equation_5_4(basis):
    registry, trial = tables(**basis)
    fit = tf.fit(registry, trial, **ROLES, borrowing="findimb")
    levels = registry.nunique().to_dict()
    known, tried = registry.to_dict("records"), trial.to_dict("records")

    posterior = direct.boundary_posterior(known, ("a", "b", "n0"), levels)
    boundary = max(posterior, key=posterior.get)
    assert fit.boundary.covariates == boundary
    for subset, evidence, probability in fit.boundary.models.itertuples(index=False):
        assert probability == pytest.approx(float(posterior[subset]), abs=1e-10)
        assert evidence == pytest.approx(direct.log(direct.Urn(subset, levels).observe(known)))

    assert set(fit.adjustment_sets["covariates"]) == set(direct.subsets(boundary))
    for subset, factor, _ in fit.adjustment_sets.itertuples(index=False):
        assert factor == pytest.approx(direct.adjustment_log_factor(known, tried, subset, levels))

    expected = direct.findimb(known, tried, boundary, levels)
    assert len(fit.findimb.hypotheses) == len(expected)
    for subset, name, probability in fit.findimb.hypotheses.itertuples(index=False):
        assert probability == pytest.approx(float(expected[subset, name == "identifiable"][0]))

    averaged = [
        [direct.averaged_prediction(expected, row | {"x": 1}, y) for y in range(levels["y"])]
        for row in tried[:20]
    ]
    # Other covariates are read only if the boundary needs them, so all rows are complete here.
    assert fit.predict_proba(trial[:20], do=1).to_numpy() == pytest.approx(
        np.array(averaged),
        abs=0.01 if "rows" in basis else 0.003,  # a small table's draws vary more
    )


@pytest.mark.parametrize("hidden", [0.0, 1.5])
def test_hypotheses_go_to_the_truth_as_both_tables_grow(hidden):
    """Theorem 6.0.1."""
    errors = []
    for size in (100, 20_000):
        fits = [tf.fit(*tables(5 * size, size, seed, hidden=hidden), **ROLES) for seed in range(3)]
        found = [(f.findimb.probability_identifiable, totals(f)["same parameters"]) for f in fits]
        errors.append(np.abs(np.mean(found, axis=0) - (hidden == 0)))
    assert (errors[1] < 0.01).all()
    assert (errors[1] < errors[0]).all()
    assert fits[0].verdict.label == ("conflict" if hidden else "consistent")


@pytest.mark.parametrize(
    ("borrowing", "name"), [("pooled", "same parameters"), ("none", "unrelated")]
)
def test_the_end_points_are_the_pooled_counts_and_the_trial_alone(borrowing, name):
    registry, trial = tables()
    roles = ROLES | {"covariates": ["a", "b"], "always": ["a", "b"]}
    fit = tf.fit(registry, trial, **roles, borrowing=borrowing)
    weighted = tf.fit(registry, trial, **roles, hypothesis_weights={name: 1})
    found = fit.predict(trial, do=1)
    pd.testing.assert_frame_equal(found, weighted.predict(trial, do=1))

    used = pd.concat([registry, trial]) if borrowing == "pooled" else trial
    cells = used.query("x == 1").groupby(["a", "b"])["y"].agg(["sum", "size"])
    events, size = cells.loc[pd.MultiIndex.from_frame(trial[["a", "b"]])].to_numpy().T
    assert found["estimate"].to_numpy() == pytest.approx((events + 0.5) / (size + 1), abs=1e-3)
    from scipy.stats import beta

    upper = beta.ppf(0.975, events + 0.5, size - events + 0.5)
    assert found["upper"].to_numpy() == pytest.approx(upper, abs=0.04)


def test_a_flat_conflict_borrows_next_to_nothing():
    registry, trial = tables(5000, 600)
    fit = tf.fit(registry.assign(y=1 - registry["y"]), trial, **ROLES)
    assert totals(fit)["same parameters"] < 1e-9
    assert 0 <= fit.borrowed < 60


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["adaptive", "anchored", "findimb"]))
def test_control_batch_and_weights_change_no_prediction(seed, borrowing):
    registry, trial = tables(seed=seed, arms=3)
    fit = tf.fit(registry, trial, **ROLES, borrowing=borrowing)
    counted = [table.value_counts().rename("w").reset_index() for table in (registry, trial)]
    other = tf.fit(*counted, **ROLES, borrowing=borrowing, weights="w", control=2)
    rows = trial[:12].assign(b=trial["b"][:12].mask(np.arange(12) < 3))
    together = fit.predict(rows, do=1)
    pd.testing.assert_frame_equal(together, other.predict(rows, do=1))
    alone = pd.concat([fit.predict(rows.iloc[[i]], do=1) for i in (7, 1)])
    pd.testing.assert_frame_equal(alone, together.iloc[[7, 1]])


def test_a_cell_that_never_occurred_has_the_prior():
    registry, trial = (table.query("not (a == 1 and b == 2)") for table in tables(3000))
    fit = tf.fit(registry, trial, **ROLES, always=["a", "b"])
    found = fit.predict(pd.DataFrame({"a": [1], "b": [2], "n0": [0]}), do=1).iloc[0]
    assert found["estimate"] == pytest.approx(0.5, abs=0.01)
    assert found["lower"] < 0.01 and found["upper"] > 0.99


def test_an_untreated_registry_informs_the_control_arm_only():
    registry, trial = people(6000, 0).query("x == 0"), people(300, 0, trial=True)
    roles = ROLES | {"covariates": ["a", "b"], "always": ["a", "b"]}
    fit, alone = (tf.fit(registry, trial, **roles, borrowing=b) for b in ("pooled", "none"))
    assert np.isnan(risk_differences(fit).loc["observational", "estimate"])
    pd.testing.assert_frame_equal(fit.predict(trial, do=1), alone.predict(trial, do=1))
    widths = [(f.predict(trial, do=0) @ [0, -1, 1]).mean() for f in (fit, alone)]
    assert widths[0] < widths[1] / 2


def test_gaps_in_a_confounder_are_shared_out_by_arm_and_outcome():
    registry, trial = tables(20_000, 300)
    rng = np.random.default_rng(1)
    lost = rng.random(len(registry)) < np.where(registry["y"] == registry["x"], 0.6, 0.1)
    whole, gappy = (
        tf.fit(table, trial, **ROLES)
        for table in (registry, registry.assign(a=registry["a"].mask(lost)))
    )
    assert gappy.boundary.covariates == ("a", "b")
    assert gappy.rows == whole.rows
    estimates = [risk_differences(f).loc["observational", "estimate"] for f in (whole, gappy)]
    assert estimates[1] == pytest.approx(estimates[0], abs=0.015)


@pytest.mark.parametrize("hidden", [0.0, 2.0])
def test_a_covariate_that_the_trial_lacks_is_averaged_over(hidden):
    registry, trial = tables(20_000, 3000, hidden=hidden)
    fit = tf.fit(registry, trial.drop(columns="a"), **ROLES | {"covariates": ["a", "b"]})
    assert fit.boundary.covariates == ("a", "b")
    assert fit.findimb.probability_identifiable == pytest.approx(float(hidden == 0), abs=0.01)


def test_a_covariate_that_only_the_trial_has_serves_the_trial():
    registry, trial = tables(2000, 2000)
    roles = ROLES | {"covariates": ["a", "b"]}
    fit = tf.fit(registry.drop(columns="b"), trial, **roles)
    assert fit.boundary.covariates == ("a",)
    assert tuple(fit.hypotheses.iloc[0][:2]) == (("a", "b"), "unrelated")
    with pytest.raises(tf.InputError, match=r"lacks 'b'.*`always`"):
        tf.fit(registry.drop(columns="b"), trial, **roles, always=["b"])


@pytest.mark.parametrize("rows", [60, 400])
def test_the_stochastic_search_agrees_with_the_listing(rows, monkeypatch):
    registry = people(rows, 3, noise=9)
    searched = tf.markov_boundary(registry, **ROLES)
    monkeypatch.setattr(table_search, "MOST_LISTED", 11)
    listed = tf.markov_boundary(registry, **ROLES)
    assert searched.diagnostics.inclusion_error > 0 == listed.diagnostics.inclusion_error
    assert searched.covariates == listed.covariates
    assert searched.inclusion.to_numpy() == pytest.approx(listed.inclusion.to_numpy(), abs=0.02)


def test_covariates_that_act_only_together_are_found_among_many():
    registry = people(1000, 0, noise=28)
    flipped = np.random.default_rng(0).random(1000) < 0.2
    registry["y"] = registry["n3"] ^ registry["n20"] ^ flipped
    assert tf.markov_boundary(registry, **ROLES).covariates == ("n3", "n20")


def test_noise_alone_gives_no_boundary():
    registry = people(200, 0, noise=30).drop(columns=["a", "b"])
    assert tf.markov_boundary(registry, **ROLES).inclusion.mean() < 0.1


def test_a_large_boundary_is_searched():
    registry, trial = tables(100_000, 200, noise=9)
    registry["y"] = registry.drop(columns=["x", "y"]).sum(axis=1) % 2
    fit = tf.fit(registry, trial, **ROLES)
    assert len(fit.boundary.covariates) == 11
    assert 13 <= len(fit.adjustment_sets) < 100
    assert fit.findimb.probability_identifiable < 1e-6
    assert fit.findimb.hypotheses["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": tf.NormalPrior(10)}, "Dirichlet"),
        ({"engine": "smc"}, "closed form"),
        ({"hypothesis_weights": {"free effect": 0.5}}, "no hypothesis 'free effect'"),
    ],
)
def test_what_a_table_cannot_do_is_refused(options, message):
    with pytest.raises(tf.InputError, match=message):
        tf.fit(*tables(), **ROLES, **options)


def test_the_limits_on_cells(monkeypatch):
    with pytest.raises(tf.InputError, match="`always` make a table of"):
        tf.markov_boundary(people(200, 0, noise=60), **ROLES, always=[f"n{i}" for i in range(60)])
    monkeypatch.setattr(table_counts, "MOST_OCCURRING_CELLS", 20)
    with pytest.raises(tf.InputError, match="limit is 20 cells"):
        tf.markov_boundary(people(200, 0), **ROLES)
