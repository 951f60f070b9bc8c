"""A fit's record and summaries, to a file and back."""

import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from trialfuse.analyses.subgroups.curves import plausible_modifiers
from trialfuse.analyses.summaries import OF_EACH_SOURCE, Summaries, Unavailable
from trialfuse.caching import known
from trialfuse.errors import InputError
from trialfuse.results.description import Description
from trialfuse.saving.archive import check_model_path, read_model, write_model
from trialfuse.saving.privacy import anonymous, refuse_small_cells
from trialfuse.saving.schema import SUMMARIES

_NOT_VALIDATED = "The model was saved without cross-validation. Fit it again to get one."
_NOT_IN_FORMAT_1 = ("arms", "baseline", "dropout", "follow_up", "optional_effects", "tests")


def write_fit(
    summaries: Summaries,
    searched: Description,
    path: str | os.PathLike[str],
    validate: bool,
    small_cells: bool,
) -> Path:
    """`searched` is the boundary's description."""
    check_model_path(path)
    if small_cells is not True:
        refuse_small_cells(summaries.record)
    if summaries.record.options.learner is not None:
        raise InputError(
            "A model with a `learner` cannot be saved, since a saved model holds no code. Fit it"
            " without `learner`, which then boosts trees that can be saved."
        )
    if not (validate or known(summaries, "validation")):
        summaries = summaries.given(validation=Unavailable(_NOT_VALIDATED))
    summaries = summaries.completed()
    # The modifiers' curves come first, since their order cannot be found again without the rows.
    curves = {each.covariate: each for each in summaries.modifiers} | summaries.drawn
    found = vars(summaries) | {
        "curves": tuple(curves.values()),
        "policies": tuple(summaries.policies.values()),
        "sources": {
            name: {part: getattr(each, part) for part in OF_EACH_SOURCE}
            for name, each in summaries.sources.items()
        },
        "boundary_findings": searched.anonymous().findings,
    }
    if isinstance(summaries.validation, Unavailable):
        found["validation"] = summaries.validation.reason
    write_model(
        anonymous(summaries.record),
        {name: found[name] for name in SUMMARIES if name in found},
        path,
    )
    return Path(path).expanduser()


def read_fit(path: str | os.PathLike[str]) -> tuple[Summaries, Description]:
    record, found = read_model(path)
    found = dict.fromkeys(_NOT_IN_FORMAT_1, pd.DataFrame()) | {"kinds": None} | found
    searched = replace(record.description, findings=found.pop("boundary_findings"))
    drawn = {curve.covariate: curve for curve in found.pop("curves")}
    found["modifiers"] = tuple(drawn[name] for name in plausible_modifiers(record, list(drawn)))
    policies = {each.terms: each for each in found.pop("policies", ())}
    if isinstance(found["validation"], str):  # the file holds the reason
        found["validation"] = Unavailable(found["validation"])
    sources = {
        name: Summaries(record.sources[name].fit).given(
            **{part: each[part] for part in OF_EACH_SOURCE}
        )
        for name, each in found.pop("sources", {}).items()
    }
    return Summaries(record, None, drawn, policies, sources).given(**found), searched
