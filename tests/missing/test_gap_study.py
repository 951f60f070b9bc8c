"""One run of each experiment of the study of gaps, through the whole pipeline."""

from trialfuse.studies.gaps import study as gaps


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


def test_heavy_tails_beside_gaps_name_no_modifier():
    assert not gaps.other_noise(0, "heavy", "by chance")["false_modifier"]
