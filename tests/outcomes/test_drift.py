"""Hazard ratios that drift: against rows that are split by piece, and laws with a closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import trialfuse as tf
from trialfuse.models.likelihood import expansions, log_likelihoods
from trialfuse.models.rows import Block
from trialfuse.outcomes.bent import Bend
from trialfuse.outcomes.drift import drifting
from trialfuse.outcomes.frailty import FrailHazards
from trialfuse.outcomes.hazards import Hazards

ROLES = {"treatment": "arm", "outcome": "time", "event": "event", "covariates": "all", "horizon": 1}
PLAIN = Hazards(horizon=2.0, knots=(1.0, 2.5), arms=2, causes=2)
BENDS = [Bend("x", 0, (1,)), Bend("z", 1, (2,))]


def test_the_likelihood_is_that_of_rows_split_at_the_knots():
    rng = np.random.default_rng(0)
    family = drifting(PLAIN, BENDS).at(matrix := rng.normal(size=(3, 4)))
    rows = np.array([[1.5, 3.0, 0.7, 4.0], [1, 0, 2, 1], [0.5, 2.6, 0.0, 0.2], [0, 1, 1, 0]])
    eta, own = rng.normal(size=(1, 2, 4)), rng.normal(size=(1, family.own_count)) / 3
    shared, slopes = np.split(own, [PLAIN.own_count], axis=1)
    expected, waves = 0.0, PLAIN.cosines - PLAIN.cosines[:2].mean(axis=0)
    for wave, start, end in zip(waves, (0, 1, 2.5), (1, 2.5, 9), strict=True):
        part = rows.copy()
        part[[0, 2]] = rows[[0, 2]].clip(start, end)
        part[1] *= (start < rows[0]) & (rows[0] <= end)
        moved = eta + (slopes.reshape(2, 2, 2) @ wave).T @ matrix[1:]
        expected += PLAIN.log_likelihood(part, moved, shared)
    assert family.log_likelihood(rows, eta, own) == pytest.approx(expected)


@pytest.mark.parametrize("variances", [None, (1.0, 0.5)])
def test_the_gradient_and_the_information_match_differences(variances):
    rng, rows = np.random.default_rng(0), 10_000
    family = drifting(FrailHazards.like(PLAIN, variances=variances) if variances else PLAIN, BENDS)
    x, z = rng.normal(size=(2, rows))
    frailties = rng.gamma([[1], [2]], [[1], [0.5]], (2, rows)) if variances else np.ones((2, 1))
    ends = np.vstack([np.full(rows, 4.0), rng.exponential(2 / frailties / np.exp(x / 2))])
    entries, arms = rng.uniform(0, 0.5, rows), rng.integers(2, size=rows)
    outcome, matrix = (
        np.stack([ends.min(0), ends.argmin(0), entries, arms]),
        [1 + 0 * x, x, z, 0 * x],
    )
    seen, columns, size = outcome[0] > entries, np.arange(2), family.own_count + 4
    block = Block(np.stack(matrix)[:, seen], outcome[:, seen], np.ones(seen.sum()))
    centre = np.append(rng.normal(0, 0.01, size - 2), [0.5, 0.5])
    points = centre + 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
    found = expansions(family, np.tile(columns, (len(points), 1)), points, block)
    above, below = np.split(log_likelihoods(family, columns, points, block)[1:], 2)
    slopes = found.linear - np.einsum("bij,bj->bi", found.information, points)
    assert slopes[0] == pytest.approx((above - below) / 2e-5, abs=1e-3)
    curvature = -np.subtract(*np.split(slopes[1:], 2)) / 2e-5
    ratios = np.linalg.eigvals(np.linalg.solve(found.information[0], curvature))
    assert ratios.real == pytest.approx(1.0, abs=0.25)


def test_a_risk_by_any_time_is_each_persons_own():
    rng = np.random.default_rng(0)
    family = drifting(PLAIN, BENDS).at(rng.normal(size=(3, 4)))
    eta, own = rng.normal(size=(2, 2, 4)), rng.normal(size=(2, family.own_count)) / 3
    together = replace(family, time=0.4).response(eta, own)
    for row in range(4):
        one = replace(family.take(place := slice(row, row + 1)), time=0.4)
        assert one.response(eta[..., place], own) == pytest.approx(together[..., place])


def hazards(people, arm, later):
    """Before time 0.5, where the slope of x is 0.8, and after it."""
    return np.exp(np.outer([0.8, later], people.x) + np.array(0.5 * people.z - 0.4 * arm - 0.3))


def tables(later, seed=0):
    rng = np.random.default_rng(seed)
    both = pd.DataFrame(rng.normal(size=(8400, 3)), columns=["x", "z", "idle"])
    both["arm"], due = rng.integers(2, size=len(both)), rng.exponential(size=len(both))
    (early, late), left = hazards(both, both.arm, later), rng.uniform(0.3, 3, len(both))
    times = np.where(due < early / 2, due / early, 0.5 + (due - early / 2) / late)
    both = both.assign(time=np.minimum(times, left), event=times < left)
    return both[:8000], both[8000:]


def test_risks_follow_a_hazard_ratio_that_reverses_at_every_time_and_once_saved(tmp_path):
    registry, trial = tables(-0.5)
    fit, people = tf.fit(registry, trial, **ROLES), trial.head(100)
    assert list(fit.boundary.spread["covariate"]) == ["x"] and not fit.modifiers
    assert "hazard ratio of x change with time" in " ".join(str(fit).split())
    model = tf.load(fit.save(tmp_path / "model.tfz"))
    pd.testing.assert_frame_equal(model.predict(people, do=1), fit.predict(people, do=1))

    def risks(arm, time):
        return -np.expm1(-np.diff([0, min(time, 0.5), time]) @ hazards(people, arm, -0.5))

    answers = [(model.predict(people, do=1, time=t), risks(1, t)) for t in (0.25, 1.0, 1.5)]
    for found, true in [*answers, (model.benefit(people), risks(1, 1.0) - risks(0, 1.0))]:
        assert np.sqrt(np.mean((found["estimate"] - true) ** 2)) < 0.03
        assert np.mean((found["lower"] <= true) & (true <= found["upper"])) >= 0.9


def test_a_constant_hazard_ratio_does_not_drift():
    assert all(tf.markov_boundary(tables(0.8, seed)[0], **ROLES).spread.empty for seed in range(3))
