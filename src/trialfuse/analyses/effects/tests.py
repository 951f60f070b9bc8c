"""The tests that a protocol asks for, all of the anchored headline."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialfuse.analyses.effects.query import groups_of
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.fusion.analysis import Analysis
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.estimate import Estimate
from trialfuse.inference.intervals import joint_test
from trialfuse.outcomes.measures import Measure
from trialfuse.results.thresholds import worst_acceptable

COLUMNS = ["test", "of", "statistic", "df", "denominator_df", "p_value"]
# These bound the cost: covariates, the likeliest to matter first; rows times those; groups in one.
_MOST_COVARIATES, _MOST_CELLS, _MOST_GROUPS = 30, 2_000_000, 12
_MOST_CONTRASTS = 200


def _contrasts(means: ArmMeans, measures: list[Measure], control: int) -> Estimate:
    arms = [arm for arm in range(len(means.sizes)) if arm != control]
    return Estimate.stack([means.effect(m, arm, control) for arm in arms for m in measures])


def _subgroups(analysis: Analysis, measures: list[Measure]) -> Iterator[tuple[object, ...]]:
    """Groups with too few in some arm to show their spread take no part."""
    schema, scores = analysis.dataset.schema, analysis.scores
    places = [place for place in analysis.ranking.tolist() if schema.covariates[place].in_trial]
    for place in places[: min(_MOST_COVARIATES, 1 + _MOST_CELLS // len(scores.trial))]:
        groups = [mask for _, mask in groups_of(schema.covariates[place], scores.trial, place)]
        groups.sort(key=lambda inside: -scores.trial.weights[inside].sum())
        found = (scores.arm_means(inside) for inside in groups[:_MOST_GROUPS] if inside.any())
        effects = [
            _contrasts(m, measures, schema.control) for m in found if m.sizes.min() >= FEWEST_PEOPLE
        ]
        effects = [each for each in effects if np.isfinite(each.covariance).all()]
        if len(effects) > 1 and len(effects) * effects[0].value.size <= _MOST_CONTRASTS:
            differences = Estimate.stack([each - effects[0] for each in effects[1:]])
            yield "subgroups", schema.covariates[place].name, *joint_test(differences)


def describe_tests(analysis: Analysis) -> pd.DataFrame:
    schema, options, means = analysis.dataset.schema, analysis.options, analysis.scores.arm_means()
    assert schema.treatment is not None
    headline, control = schema.outcome.headline, schema.control
    measures = [each for each in schema.outcome.measures() if each.name == headline.name]
    rows: list[tuple[object, ...]] = []
    if (count := (schema.arm_count - 1) * len(measures)) == 1:  # the headline's own p-value
        p_value = means.compare(headline, 1 - control, control).p_value()
        statistic = joint_test(_contrasts(means, measures, control))[:3]
        rows.append(("arms", schema.treatment.name, *statistic, p_value))
    elif count <= _MOST_CONTRASTS:
        rows.append(
            ("arms", schema.treatment.name, *joint_test(_contrasts(means, measures, control)))
        )
    if (worst := worst_acceptable(options, schema.outcome)) is not None:
        for arm in schema.treated_arms:
            below = means.compare(headline, arm, control).below(worst)
            p_value = below if worst < 0 else 1 - below
            rows.append(("noninferiority", schema.arm_labels[arm], np.nan, np.nan, np.nan, p_value))
    if count <= _MOST_CONTRASTS:
        rows += _subgroups(analysis, measures)
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object).astype(
        dict.fromkeys(COLUMNS[2:], float)
    )
