"""One run of each experiment of the study of gaps, through the whole pipeline."""

import numpy as np
import pytest

from trialfuse.studies.gaps import study as gaps
from trialfuse.studies.gaps.hard_case import NOISES, hard_case


def test_predictions_beat_those_from_complete_rows():
    found = gaps.with_gaps(0, "continuous", 0.2)
    assert found["prediction_squared_error"] < found["complete_rows_squared_error"]


def test_predictions_beat_those_from_shared_columns():
    found = gaps.with_absent_confounder(0, "continuous")
    assert found["prediction_squared_error"] < found["shared_columns_squared_error"]


def test_coefficients_stay_near_those_without_gaps():
    found = gaps.coefficients(0, "continuous", "zero-inflated", 0.2)
    assert abs(found["effect_shift"]) < 0.1
    assert abs(found["slope_shift"]) < 0.1


def test_a_large_table_does_not_take_the_completions_pattern_for_a_curve():
    found = gaps.predictions(0, "binary", "normal", 0.5, 30_000)
    assert not found["false_curve"]
    assert found["predictions_covered"] > 0.9


@pytest.mark.parametrize("outcome", NOISES)
def test_each_noise_leaves_the_mean_that_the_study_takes_for_true(outcome):
    people, means = hard_case(np.random.default_rng(0), 200_000, outcome, "normal", True)
    errors = people["y"] - np.where(people["treated"], means[1], means[0])
    assert abs(errors.mean()) < 4.5 * errors.sem()


def test_a_counts_slopes_stay_near_those_without_gaps():
    assert abs(gaps.coefficients(0, "count, whales", "normal", 0.1)["effect_shift"]) < 0.15
