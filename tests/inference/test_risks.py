"""Score intervals against their definitions, on every small table."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from statsmodels.stats.proportion import proportion_confint

import trialfuse as tf
from trialfuse.inference.risks import OneRisk, TwoRisks

Z = stats.norm.ppf(0.975)
MEASURES = ["risk_difference", "risk_ratio", "odds_ratio"]
TREATED_RISK = {
    "risk_difference": lambda control, value: control + value,
    "risk_ratio": lambda control, value: control * np.exp(value),
    "odds_ratio": lambda control, value: special.expit(special.logit(control) + value),
}


def chi_squared(measure, events, sizes, value):
    """Pearson's, at the likeliest risks under the constraint, which a search finds."""
    low, high = 0.0, 1.0
    if measure == "risk_difference":
        low, high = max(0.0, -value), min(1.0, 1 - value)
    elif measure == "risk_ratio":
        high = min(1.0, np.exp(-value))
    for _ in range(5):
        control = np.linspace(low, high, 41)
        risks = np.clip([control, TREATED_RISK[measure](control, value)], 0, 1).T
        likelihood = special.xlogy(events, risks) + special.xlogy(sizes - events, 1 - risks)
        best = likelihood.sum(axis=1).argmax()
        low, high = control[max(best - 1, 0)], control[min(best + 1, 40)]
    spread = np.maximum(sizes * risks[best] * (1 - risks[best]), 1e-12)
    return np.sum((events - sizes * risks[best]) ** 2 / spread) * (1 - 1 / sizes.sum())


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("sizes", [(1, 1), (1, 4), (3, 2), (5, 5), (4, 9), (12, 7)])
def test_every_small_tables_limits_solve_the_score_equation(measure, sizes):
    sizes = np.array(sizes, float)
    for events in itertools.product(*(np.arange(size + 1) for size in sizes)):
        events = np.array(events)
        (none, no), (every, all_) = events == 0, events == sizes
        is_open = {
            "risk_difference": (no and every, none and all_),
            "risk_ratio": (no, none),
            "odds_ratio": (no or every, none or all_),
        }[measure]
        limits = TwoRisks(np.nan, np.nan, measure, events / sizes, sizes).limits()
        for limit, side, open_ in zip(limits, (-1, 1), is_open, strict=True):
            if open_:
                assert limit == side * (1 if measure == "risk_difference" else np.inf)
            else:
                assert chi_squared(measure, events, sizes, limit) == pytest.approx(Z**2, rel=2e-3)
        assert limits[0] < limits[1]


@pytest.mark.parametrize("size", [1, 2, 7, 30])
def test_one_risk_has_wilsons_interval(size):
    for events in range(size + 1):
        expected = proportion_confint(events, size, method="wilson")
        assert OneRisk(events / size, np.nan, size).limits() == pytest.approx(expected, abs=1e-12)


def trial_effects(treated, control):
    counts = [control[1] - control[0], control[0], treated[1] - treated[0], treated[0]]
    trial = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": counts})
    registry = trial.assign(n=[10, 490, 12, 480])
    effects = tf.fit(
        registry, trial, treatment="t", outcome="y", covariates=[], weights="n"
    ).effects()
    return effects[effects["estimator"] == "trial"].set_index("measure")


@pytest.mark.parametrize(
    ("treated", "control", "limits"),
    [
        ((100, 100), (99, 100), (0.972, 1.058)),
        ((19, 20), (40, 40), (0.763, 1.046)),
        ((50, 50), (50, 50), (0.928, 1.078)),
    ],
)
def test_a_risk_ratio_with_a_full_arm(treated, control, limits):
    found = trial_effects(treated, control).loc["risk_ratio", ["lower", "upper"]]
    assert found.tolist() == pytest.approx(limits, abs=2e-3)


def test_four_weighted_rows_have_the_binomial_error_and_pearsons_p_value():
    found = trial_effects((20, 40), (10, 40))
    assert found.loc["risk_difference", "estimate"] == pytest.approx(0.25)
    errors = [0.1046, np.sqrt(1 / 20 + 1 / 10 - 2 / 40), np.sqrt(2 / 20 + 1 / 10 + 1 / 30)]
    assert found["standard_error"].tolist() == pytest.approx(errors, rel=5e-4)
    pearson = stats.chi2_contingency([[20, 20], [10, 30]], correction=False).statistic
    assert found["p_value"].tolist() == pytest.approx([stats.chi2.sf(pearson * 79 / 80, 1)] * 3)
