"""The fast search against fitting every subset."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.subsets import (
    LINEAR,
    ROLES,
    correlated_table,
    every_subset,
    inclusion,
    total_variation,
)

import trialfuse as tf
from trialfuse.arrays import systematic_sample
from trialfuse.models import model
from trialfuse.models.search import enumeration
from trialfuse.models.search.chains import sample_subsets
from trialfuse.models.search.climb import survey
from trialfuse.models.search.moves import Guess
from trialfuse.models.search.posterior import has_converged
from trialfuse.models.search.refits import Limit, Scouted, refit
from trialfuse.models.search.screen import screen_at, whole_point


@pytest.fixture
def by_chains(monkeypatch):
    monkeypatch.setattr(enumeration, "_MOST_TERMS", 0)


@pytest.mark.parametrize(
    "case",
    [
        {"rows": 1000, "count": 8},
        {"rows": 1000, "count": 8, "correlation": 0.98},
        {"rows": 100, "count": 4, "slopes": (9, -6)},
        {"rows": 150, "count": 4, "slopes": (11,), "correlation": 0.97},
        {"rows": 300, "count": 5, "kind": "ordinal"},
        {"rows": 400, "count": 4, "kind": "categorical"},
        {"rows": 60, "count": 6, "kind": "continuous"},
    ],
    ids=["ordinary", "correlated", "separated", "both", "ordinal", "categorical", "continuous"],
)
def test_total_variation_from_every_subset_is_within_a_hundredth(case):
    data = correlated_table(seed=11, **case)
    options = ROLES | LINEAR | {"family": case.get("kind", "binary")}
    exact = every_subset(data, integrate=len(data) < 400, **options)
    assert total_variation(tf.markov_boundary(data, **options), exact) < 0.01


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10_000),
    rows=st.integers(300, 3000),
    correlation=st.floats(-0.95, 0.95),
    always=st.sampled_from([[], ["z1"]]),
)
def test_curves_and_interactions_are_summed_over(seed, rows, correlation, always):
    data = correlated_table(rows, 3, seed, correlation, slopes=(0.5, 0.2))
    options = ROLES | {"engine": "laplace", "always": always}
    assert (
        total_variation(tf.markov_boundary(data, **options), every_subset(data, **options)) < 0.01
    )


@pytest.mark.usefixtures("by_chains")
@pytest.mark.parametrize(
    "case, options",
    [
        ({"rows": 600, "count": 9}, LINEAR),
        ({"rows": 1500, "count": 9, "correlation": 0.97}, LINEAR),
        ({"rows": 500, "count": 4}, {}),
        ({"rows": 500, "count": 6, "kind": "categorical"}, LINEAR | {"family": "categorical"}),
    ],
)
def test_chains_match_every_subset(case, options):
    data, options = correlated_table(seed=5, **case), ROLES | options | {"engine": "laplace"}
    found, exact = tf.markov_boundary(data, **options), every_subset(data, **options)
    assert found.converged and found.diagnostics.inclusion_error > 0
    assert found.inclusion.to_numpy() == pytest.approx(
        inclusion(exact, found.inclusion.index), abs=0.025
    )


@pytest.mark.usefixtures("by_chains")
def test_chains_with_certain_terms_integrated_out_match_every_subset():
    data = correlated_table(3000, 7, 2, slopes=(0.8, 0.1, 0.12))
    data["site"] = np.random.default_rng(0).choice(list("abcdefghijklmn"), len(data))
    data.loc[data["site"].isin(list("abc")) & (data.index % 2 == 0), "y"] = 1
    options = ROLES | LINEAR | {"engine": "laplace"}
    found, exact = tf.markov_boundary(data, **options), every_subset(data, **options)
    assert found.inclusion["site"] == 1
    assert found.inclusion.to_numpy() == pytest.approx(
        inclusion(exact, found.inclusion.index), abs=0.02
    )
    best = found.models.iloc[0]
    direct = tf.regress(data, **ROLES | {"covariates": best["covariates"], "engine": "laplace"})
    assert best["log_evidence"] == pytest.approx(direct.log_evidence, abs=0.02)


def test_probability_is_split_among_near_duplicates():
    data, rng = correlated_table(2000, 60, 3, slopes=(0.8, -0.6)), np.random.default_rng(1)
    for name in ("z0", "z59"):
        for copy in "abc":
            data[name + copy] = data[name] + 1e-3 * rng.standard_normal(len(data))
    found = tf.markov_boundary(data, **ROLES, **LINEAR).inclusion
    for name in ("z0", "z59"):
        group = found[[name, *(name + copy for copy in "abc")]]
        assert group.sum() > 0.99 and np.ptp(group) < 0.05


@pytest.mark.usefixtures("by_chains")
def test_a_sum_and_its_parts_share_the_posterior():
    data = correlated_table(20_000, 6, 4, correlation=0.0, slopes=(0.6, 0.66))
    data["total"] = data["z0"] + data["z5"]
    options = ROLES | LINEAR | {"engine": "laplace"}
    found, exact = tf.markov_boundary(data, **options), every_subset(data, **options)
    assert found.inclusion.to_numpy() == pytest.approx(
        inclusion(exact, found.inclusion.index), abs=0.03
    )


@pytest.mark.usefixtures("by_chains")
@pytest.mark.parametrize("strength", [0.094, 0.105, 0.2])
def test_terms_that_help_only_together_enter_and_leave_together(strength):
    data = correlated_table(2000, 5, 4, slopes=(0.6,), kind="continuous")
    # The outcome follows the difference of two nearly equal columns: perhaps, likely, surely.
    known = np.column_stack([np.ones(len(data)), data.drop(columns="y")])
    residual = data["y"] - known @ np.linalg.lstsq(known, data["y"])[0]
    noise, shared = np.random.default_rng(0).standard_normal((2, len(data)))
    noise -= residual * (noise @ residual) / (residual @ residual)
    difference = 0.1 * (noise + strength * residual)
    data = data.assign(before=shared - difference, after=shared + difference)
    options = ROLES | LINEAR | {"engine": "laplace"}
    found = tf.markov_boundary(data, **options)
    exact = inclusion(every_subset(data, **options), found.inclusion.index)
    assert exact[-1] > 0.05
    assert found.converged and found.inclusion.to_numpy() == pytest.approx(exact, abs=0.03)


def test_a_screens_error_is_traced_to_its_terms_or_else_reported():
    data = correlated_table(2000, 40, 1, correlation=0.0, slopes=(0.12, -0.12) * 10)
    searched = tf.markov_boundary(data, **ROLES, **LINEAR, engine="laplace").searched
    regression, screen, right = (
        searched.problem.observational,
        searched.search.screen,
        searched.search.sample,
    )
    rng, planted = np.random.default_rng(0), np.zeros(40)
    doubtful = np.argsort(np.abs(right.inclusion - 0.5))[:4]
    planted[doubtful] = 2.0, -2.0, 2.0, -2.0
    peak = survey(screen, searched.leaders[0])
    wrong = sample_subsets(screen, peak, 0.007, rng, planted)
    assert has_converged(wrong)
    assert not has_converged(refit(regression, screen, wrong, 0.007, Limit(12, 1.0)).sample)
    scouted = Scouted.of(wrong, refit(regression, screen, wrong, 0.007, Limit(200, 1.0)))
    assert scouted.leans[doubtful] == pytest.approx(-planted[doubtful], abs=0.5)
    leaning = replace(scouted, leans=scouted.leans + planted)
    again = sample_subsets(screen, peak, 0.007, rng, leaning.leans)
    found = refit(regression, screen, again, 0.007, Limit(64, 1.0), leaning).sample
    assert has_converged(found) and found.inclusion == pytest.approx(right.inclusion, abs=0.05)


def test_proposals_from_a_mixture_leave_a_posterior_as_it_is():
    """Exact draws from an arbitrary posterior over subsets and scales take a step each."""
    rng = np.random.default_rng(0)
    space = tf.markov_boundary(correlated_table(300, 2, 0), **ROLES).searched.search.space
    powers = 2 ** np.arange(len(space))
    states = np.arange(2 ** len(space))[:, None] & powers > 0
    target = rng.random((len(states), 2)) * np.isfinite(space.log_prior(states))[:, None]
    target /= target.sum()
    subsets, scales = np.divmod(rng.choice(target.size, 200_000, p=target.ravel()), 2)
    guess = Guess(space, rng.uniform(0.1, 0.9, (3, len(space))), rng.normal(size=(3, 2)))
    proposed, new_scales, balance = guess.propose(states[subsets], scales, 0.6, rng)
    old, new = 2 * subsets + scales, 2 * (proposed @ powers) + new_scales
    accepted = rng.random(len(old)) < target.take(new) / target.take(old) * np.exp(balance)
    found = np.bincount(np.where(accepted, new, old), minlength=target.size) / len(old)
    assert (accepted & (new != old)).mean() > 0.1
    assert found == pytest.approx(target.ravel(), abs=0.002)


def test_more_covariates_than_rows():
    data = correlated_table(300, 500, 6, slopes=(1.5, -1.5, 1.2), kind="continuous")
    found = tf.markov_boundary(data, **ROLES, **LINEAR)
    assert found.covariates == ("z0", "z249", "z499") and found.converged


def test_a_curve_without_any_linear_trend_is_found():
    rng = np.random.default_rng(7)
    data = pd.DataFrame(rng.standard_normal((3000, 12)), columns=list("abcdefghijkl"))
    data["x"] = rng.integers(2, size=3000)
    eta = 0.6 * (data["c"] ** 2 - 1) + (2 * data["x"] - 1) * 0.5 * data["f"]
    data["y"] = (eta + rng.logistic(size=3000) > 0) * 1
    found = tf.markov_boundary(data, **ROLES)
    assert (found.covariates, found.curved, found.modifiers) == (("c", "f"), ("c",), ("f",))


def test_a_factor_enters_whole_and_exclude_works():
    data = correlated_table(2000, 3, 8, slopes=(0.0,))
    data["ward"] = np.where((data["y"] == 1) & (data.index % 3 == 0), "a", "b")
    data.loc[data.index % 4 == 0, "ward"] = "c"
    found = tf.markov_boundary(data, **ROLES, exclude=["z1"])
    assert list(found.inclusion.index) == ["z0", "z2", "ward"]
    assert found.covariates == ("ward",)
    assert {"ward[b]", "ward[c]"} <= set(found.posterior(draws=100).summary().index)


def test_weights_equal_repeated_rows():
    data = correlated_table(300, 4, 9).assign(n=np.random.default_rng(0).integers(1, 4, 300))
    options = ROLES | {"covariates": ["z0", "z1", "z2", "z3"], "engine": "laplace"}
    weighted = tf.markov_boundary(data, **options, weights="n")
    repeated = tf.markov_boundary(data.loc[data.index.repeat(data["n"])], **options)
    pd.testing.assert_frame_equal(weighted.terms, repeated.terms, atol=1e-6)


def test_verify_agrees_with_the_search():
    found = tf.markov_boundary(correlated_table(120, 3, 10), **ROLES).verify(3)
    assert len(found) == 3 and found["difference"].abs().max() < 0.1


@pytest.mark.usefixtures("by_chains")
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_chains_match_every_subset_where_rows_are_few(seed):
    data = correlated_table(110, 10, seed, slopes=(1.8, -1.5, 1.5, -1.0, 1.0))  # not separated
    options = ROLES | LINEAR | {"engine": "laplace"}
    found, exact = tf.markov_boundary(data, **options), every_subset(data, **options)
    assert found.converged
    assert found.inclusion.to_numpy() == pytest.approx(
        inclusion(exact, found.inclusion.index), abs=0.04
    )  # three of the largest errors that count as converged


def test_a_screen_scores_neighbours_as_it_scores_subsets():
    screen = tf.markov_boundary(
        correlated_table(500, 4, 0), **ROLES, **LINEAR
    ).searched.search.screen
    states = np.array([[1, 0, 0, 1], [1, 0, 1, 1]], dtype=bool)
    joint = screen.by_scale(states)[:, 1] + screen.space.log_prior(states)
    assert screen.log_odds(states, np.ones(2, int))[:, 2] == pytest.approx(joint[1] - joint[0])
    given = screen.given(np.array([True, False, False, False]))
    assert given.log_posterior(states[:, 1:]) == pytest.approx(screen.log_posterior(states))
    scales = np.array([2, 0])
    assert given.at_scales(states[:, 1:], scales) == pytest.approx(
        screen.by_scale(states)[[0, 1], scales]
    )


def test_a_crowded_table_gets_a_screen_that_allows_for_the_spread_of_its_posterior():
    data = correlated_table(300, 40, 1, correlation=0.0, slopes=(0.5, -0.5) * 10)
    found = tf.markov_boundary(data, **ROLES, **LINEAR, engine="laplace")
    search, regression = found.searched.search, found.searched.problem.observational
    columns = search.space.columns(
        search.sample.states[systematic_sample(search.sample.weights, 60)]
    )
    fits = regression.fit(columns)
    centre = np.mean([whole_point(regression.model, fits, place) for place in range(60)], axis=0)
    spread, point = (
        np.std(screen.fit(columns).log_evidence - fits.log_evidence)
        for screen in (search.screen, screen_at(regression, search.space, centre))
    )
    assert found.converged and spread < 0.8 * point


def test_a_large_subset_skips_only_the_scales_that_hold_no_mass(monkeypatch):
    data = correlated_table(600, 30, 3, correlation=0.8, slopes=(0.4, -0.4) * 8)
    walked = ROLES | {"engine": "laplace", "draws": 100}
    every = tf.regress(data, **walked).log_evidence
    monkeypatch.setattr(model, "_LARGE_SUBSET", 10)
    found = tf.regress(data, **walked).log_evidence
    assert found != every and found == pytest.approx(every, abs=1e-4)
