import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import trialfuse as tf


def trial_effects(family, **options):
    sim = tf.simulate(family=family, covariates=2, trial_rows=240, allocation=(1, 1), seed=3)
    effects = tf.fit(sim.observational, sim.trial, **sim.roles, **options).effects()
    control, treated = (part["outcome"] for _, part in sim.trial.groupby("treatment"))
    return effects[effects["estimator"] == "trial"].set_index("measure"), control, treated


def test_binary_measures_are_those_of_the_two_by_two_table():
    effects, control, treated = trial_effects("binary")
    table = [[treated.sum(), (1 - treated).sum()], [control.sum(), (1 - control).sum()]]
    assert effects["estimate"].to_dict() == pytest.approx(
        {
            "risk_difference": treated.mean() - control.mean(),
            "risk_ratio": treated.mean() / control.mean(),
            "odds_ratio": stats.contingency.odds_ratio(table, kind="sample").statistic,
        }
    )


def test_a_mean_difference_has_welchs_interval_where_the_arms_are_symmetric():
    sizes = np.random.default_rng(0).normal(size=60)
    control, treated = np.append(sizes, -sizes), 0.4 + 2 * np.append(sizes[:40], -sizes[:40])
    trial = pd.DataFrame({"y": np.append(control, treated), "t": np.repeat([0, 1], [120, 80])})
    effects = tf.fit(None, trial, treatment="t", outcome="y", covariates=[]).effects()
    found = effects.query("estimator == 'trial' and measure == 'mean_difference'")
    expected = stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
    assert found[["lower", "upper"]].iloc[0].tolist() == pytest.approx(list(expected), abs=1e-6)


def test_ordinal_measures_match_ordered_logit_and_mann_whitney():
    effects, control, treated = trial_effects("ordinal", better="lower")
    arm = np.repeat([0.0, 1.0], [len(control), len(treated)])[:, None]
    model = OrderedModel(pd.concat([control, treated]).to_numpy(), arm, distr="logit")
    fitted = model.fit(method="newton", disp=False)
    found = np.log(effects.loc["common_odds_ratio", ["estimate", "lower", "upper"]].astype(float))
    assert found["estimate"] == pytest.approx(fitted.params[0], abs=1e-3)
    assert found[["lower", "upper"]].tolist() == pytest.approx(fitted.conf_int()[0], abs=0.02)
    higher = stats.mannwhitneyu(treated, control).statistic / (len(treated) * len(control))
    assert effects.loc["better_minus_worse", "estimate"] == pytest.approx(1 - 2 * higher)


def test_unordered_levels_each_get_a_risk_difference():
    effects, control, treated = trial_effects("categorical")
    expected = treated.value_counts(normalize=True) - control.value_counts(normalize=True)
    assert effects.set_index("level")["estimate"].to_dict() == pytest.approx(expected.to_dict())
