"""What the answer adds to each arm's effect: the leading arm, and the effect among compliers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trialfuse.analyses.effects.populations import Compliers, Question
from trialfuse.fusion.analysis import Analysis
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.intervals import CONFIDENCE
from trialfuse.results.fit import FitRecord, Leader
from trialfuse.tables.table import Schema


def leader(schema: Schema, means: ArmMeans, highest: bool) -> Leader:
    """Subset selection (Gupta 1965), with Bonferroni's bound: an arm is ruled out only if another
    beats it one-sidedly at 5% / (arms - 1). So the truly best arm stays in 95% of trials, however
    the leader was picked."""
    labels, difference = schema.arm_labels, schema.outcome.difference()
    values = means.estimate.value @ schema.outcome.quantities[0][1]
    first, *others = np.argsort(-values if highest else values, kind="stable").tolist()
    pairs = [(first, arm) if highest else (arm, first) for arm in others]
    chances = np.array([means.compare(difference, *pair).below(0.0) for pair in pairs])
    ruled_out = chances * len(others) < 1 - CONFIDENCE
    rivals = tuple(labels[arm] for arm, out in zip(others, ruled_out, strict=True) if not out)
    return Leader(labels[first], highest, rivals, float(abs(values[first] - values[others[0]])))


def _leaders(analysis: Analysis) -> tuple[Leader, ...]:
    """Both ends, unless it is known which is better."""
    schema, better = analysis.dataset.schema, analysis.options.direction
    if schema.arm_count < 3 or not schema.outcome.is_ordered:
        return ()
    ends = [better == "higher"] if better else [True, False]
    return tuple(leader(schema, analysis.scores.arm_means(), highest) for highest in ends)


def _compliers(analysis: Analysis) -> pd.DataFrame | None:
    schema = analysis.dataset.schema
    if "received" not in analysis.scores.trial.extras or schema.arm_count != 2:
        return None
    differences = [schema.outcome.difference(level) for level, _ in schema.outcome.quantities]
    everyone = np.ones(len(analysis.scores.trial), dtype=bool)
    return Compliers(analysis).effects(Question(differences, schema.control, CONFIDENCE), everyone)


def with_conclusions(record: FitRecord, analysis: Analysis) -> FitRecord:
    return replace(record, leaders=_leaders(analysis), compliers=_compliers(analysis))
