import pandas as pd
import pytest
from scipy import stats

from trialfuse.studies.calibration.study import FAMILIES, STUDY, ranks
from trialfuse.studies.runner import Execution, run_study


def least_p_value(family, engine):
    """Of uniform ranks, with Bonferroni's correction for the number of quantities."""
    runs = pd.DataFrame(
        [ranks(s, family, ["adaptive", "normal"][s % 2], engine) for s in range(100)]
    )
    return min(stats.kstest(runs[name], "uniform").pvalue for name in runs) * runs.shape[1]


# Amounts are slow to sample on so few rows, and are left to the study.
@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"amount"}))
def test_ranks_are_uniform(family):
    assert least_p_value(family, "auto") > 0.01


def test_the_check_rejects_the_normal_approximation():
    assert least_p_value("categorical", "laplace") < 0.01


def test_the_study_measures_every_cell():
    summary = run_study(STUDY, Execution(runs=2, only=["auto"], workers=1)).summary
    assert len(summary) == len(FAMILIES) * 2 * 4
    assert summary["estimate"].between(0, 1).all()
