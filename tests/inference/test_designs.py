"""Designs against values worked by hand, and against R's on real trials."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import trialfuse as tf
from trialfuse.column import Column
from trialfuse.inference.design import Design
from trialfuse.inference.scores import Scores
from trialfuse.outcomes.continuous import Continuous
from trialfuse.tables.table import Table

DATA = Path(__file__).parents[3] / "shared" / "data" / "designs"
OUTCOME = Continuous(Column("y"))


def unadjusted(y, arm, weights=None, **extras):
    y, arm = np.asarray(y, float), np.asarray(arm)
    extras = {role: np.asarray(values, float) for role, values in extras.items()}
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    design = Design(Table(y, arm, np.empty((0, len(y))), weights, extras), arm.max() + 1)
    return (
        Scores(OUTCOME, design, y[None], np.ones(len(y)))
        .arm_means()
        .compare(OUTCOME.headline, 1, 0)
    )


def test_three_arms_of_four_clusters():
    cluster = np.repeat(range(12), 3)
    y = cluster // 4 + np.array([-0.3, -0.1, 0.1, 0.3])[cluster % 4] + np.tile([-1, 0, 1], 12)
    found = unadjusted(y, cluster // 4, cluster=cluster)
    assert (found.estimate, found.standard_error, found.freedom) == pytest.approx(
        (1, 0.1826, 6), rel=2e-4
    )
    assert found.limits()[1] == pytest.approx(1 + stats.t.ppf(0.975, 6) * 0.18257, rel=1e-4)


def test_clusters_are_averaged_over_people():
    cluster = np.repeat(range(20), [1] * 10 + [19] * 10)
    assert unadjusted(
        (cluster < 10) * (cluster % 2), cluster % 2, cluster=cluster
    ).estimate == pytest.approx(0.05)


def test_strata_are_weighted_by_their_sizes():
    stratum, arm = np.repeat([0, 1, 2], [4, 8, 2]), np.array([0, 0, 1, 1, *[0] * 6, 1, 1, 0, 1])
    y = 10 * stratum + np.array([3, 1, 1])[stratum] * arm
    assert unadjusted(y, arm, stratum=stratum).estimate == pytest.approx(22 / 14)


def test_pairs_have_the_paired_t_tests_error_and_freedom():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(12, 1)) * 3 + rng.normal(size=(12, 2))
    found = unadjusted(y.ravel(), [0, 1] * 12, stratum=np.repeat(range(12), 2))
    paired = stats.ttest_rel(y[:, 1], y[:, 0])
    assert found.estimate / found.standard_error == pytest.approx(paired.statistic)
    assert found.freedom == pytest.approx(paired.df)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6))
def test_strata_have_neymans_variance_and_counted_rows_are_repeated_ones(seed):
    rng = np.random.default_rng(seed)
    cell = np.repeat(range(8), rng.integers(2, 9, 8))
    y, counts = rng.normal(size=len(cell)) + cell, rng.integers(1, 4, len(cell))
    people = pd.DataFrame({"y": y, "stratum": cell // 2, "arm": cell % 2}).iloc[
        np.repeat(range(len(cell)), counts)
    ]
    cells, shares = (
        people.groupby(["stratum", "arm"])["y"],
        people["stratum"].value_counts(normalize=True),
    )
    effect = (cells.mean().unstack().diff(axis=1)[1] * shares).sum()
    variance = ((cells.var() / cells.size()).unstack().sum(axis=1) * shares**2).sum()
    found = unadjusted(y, cell % 2, counts, stratum=cell // 2)
    assert (found.estimate, found.standard_error**2) == pytest.approx((effect, variance))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.01, 1000))
def test_sampling_weights_add_no_people(seed, scale):
    rng = np.random.default_rng(seed)
    y, arm, weights = rng.normal(size=40), np.arange(40) % 2, rng.uniform(1, 9, 40)
    found = unadjusted(y, arm, sampling_weight=weights * scale)
    means = [np.average(y[arm == each], weights=weights[arm == each]) for each in (0, 1)]
    assert found.estimate == pytest.approx(means[1] - means[0])
    assert found.limits() == pytest.approx(unadjusted(y, arm, sampling_weight=weights).limits())


def test_known_chances_give_hajeks_estimate():
    rng = np.random.default_rng(1)
    chance = rng.uniform(0.1, 0.8, 200)
    arm = 1 * (rng.random(200) < chance)
    y, own = rng.normal(size=200) + 5 * chance, np.where(arm, chance, 1 - chance)
    control, treated = (np.average(y[arm == each], weights=1 / own[arm == each]) for each in (0, 1))
    assert unadjusted(y, arm, probability=own).estimate == pytest.approx(treated - control)


PPACT = (
    "PEGS_bl AGE FEMALE comorbid Dep_OR_Anx pain_count BL_benzo_flag BL_avg_daily satisfied_primary"
)
AWARDS = "school_type sex lagscore father_ed mother_ed siblings immigrant"
# The estimate and error of clubSandwich, estimatr or two-stage least squares, and the error when
# they adjust for the same covariates.
REAL = {
    "awards.csv.gz": (
        "treated",
        "Bagrut_status",
        AWARDS,
        {"cluster": "school_id"},
        0.047259662,
        0.0488694208,
        0.0404139846,
    ),
    "ppact.csv": (
        "INTERVENTION",
        "PEGS",
        PPACT,
        {"cluster": "CLUST"},
        -0.630762128,
        0.186145941,
        0.137796439,
    ),
    "star_k.csv.gz": (
        "small",
        "math",
        "gender lunch birth",
        {"strata": "school"},
        8.96151712,
        1.41582215,
        1.41582215,
    ),
    "jobs2.csv": (
        "treat",
        "depress2",
        "depress1 econ_hard sex age",
        {"received": "comply"},
        -0.102171406,
        0.0755427327,
        0.0679602349,
    ),
    "jobcorps.csv.gz": (
        "assignment",
        "earny4",
        "female age educ mwearn",
        {"received": "trainy1", "trusted": ["female"]},
        47.1944994,
        12.0239137,
        11.5914495,
    ),
}


@pytest.mark.skipif(not DATA.is_dir(), reason="the real trials are not here")
@pytest.mark.parametrize("name", REAL)
def test_real_trials_match_r(name):
    treatment, outcome, covariates, design, estimate, error, adjusted = REAL[name]
    trial = pd.read_csv(DATA / name)
    trial = trial[trial["year"] == 2001] if "year" in trial else trial
    fit = tf.fit(
        None, trial, treatment=treatment, outcome=outcome, covariates=covariates.split(), **design
    )
    effects = fit.effects(population="compliers" if "received" in design else "trial")
    found = effects.drop_duplicates("estimator").set_index("estimator")
    assert found.loc["trial", "estimate"] == pytest.approx(estimate, rel=1e-7)
    # Two-stage least squares has no correction for leverage.
    assert found.loc["trial", "standard_error"] == pytest.approx(
        error, rel=2e-3 if "received" in design else 1e-5
    )
    assert found.loc["anchored", "standard_error"] < 1.05 * adjusted
