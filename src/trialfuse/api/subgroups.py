"""Effects within the levels, or the thirds, of one covariate."""

import numpy as np
import pandas as pd

from trialfuse.analyses.subgroups.groups import groups_by_value
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis


def effects_by(analysis: Analysis, by: str) -> pd.DataFrame:
    schema, trial = analysis.dataset.schema, analysis.scores.trial
    names = [column.name for column in schema.covariates if column.in_trial]
    matches = [name for name in names if name.strip().casefold() == str(by).strip().casefold()]
    if not matches:
        raise InputError(f"`by` must name a covariate that the trial has: {', '.join(names)}.")
    name = by if by in matches else matches[0]
    index = [column.name for column in schema.covariates].index(name)
    measures, frames = schema.outcome.measures(analysis.options.better), []
    values = trial.values[index]
    groups = groups_by_value(schema.covariates[index], values, trial.weights)
    if np.isnan(values).any():
        groups.append(("(missing)", np.isnan(values)))
    for label, inside in groups:
        frame = analysis.estimators_among(inside).effects(measures)
        frame["people"] = round(trial.weights[inside].sum())
        frame.insert(
            0,
            f"by_{name}" if name in frame else name,
            pd.Series([label] * len(frame), dtype=object),
        )
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)
