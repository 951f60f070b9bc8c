"""The one step by which labels reach every sentence, table and plot.

A function marked `for_readers` gets copies of its records in which each name and level is replaced
by its label. So the code that words and draws them knows nothing of labels.
"""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

import pandas as pd

from trialfuse.analyses.summaries import Summaries
from trialfuse.column import Column
from trialfuse.results.description import Description
from trialfuse.results.fit import FitRecord
from trialfuse.results.labels import Labels
from trialfuse.tables.roles import Roles

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# What the fields of records, and the columns of frames, hold under these names.
_NAMES = {"covariate", "covariates", "curved", "modifiers", "shrunk", "influential", "first"}
_NAMES |= {"second", "of", "cluster", "strata", "probability", "weights", "sampling_weights"}
_NAMES |= {"received", "relative_modifiers"}
_ARMS = {"arm", "against", "untouched", "dropouts_of", "of", "rivals"}
_COVARIATE_LEVELS = {"values", "group"}  # of the `covariate` beside them
_AS_THEY_ARE = {"predictor", "analysis", "options", "findings", "drawn", "_makers"}


@dataclass(frozen=True)
class _LabelledDescription(Description):
    labels: Labels


def labels_of(description: Description) -> Labels:
    """Also of a copy that is labelled already."""
    if isinstance(description, _LabelledDescription):
        return description.labels
    return Labels(description.schema)


@dataclass(frozen=True)
class _Relabelling:
    labels: Labels

    def _word(self, value: Any, field: str, covariate: str) -> Any:
        labels, schema = self.labels, self.labels.schema
        if field in _NAMES and isinstance(value, str) and labels.column(value):
            return labels.name(value)
        if field in _ARMS and schema.treatment:
            return labels.level(schema.treatment.name, value)
        if field == "level":
            return labels.level(schema.outcome.name, value)
        return labels.level(covariate, value) if field in _COVARIATE_LEVELS else value

    def _frame(self, frame: pd.DataFrame, covariate: str) -> pd.DataFrame:
        found = frame.copy()
        owners = frame.get("covariate", [covariate] * len(frame))
        for name, values in frame.items():
            is_name = name in _NAMES and values.dtype.kind == "O"
            if is_name or name in (*_ARMS, *_COVARIATE_LEVELS, "level"):
                words = [self(v, str(name), of) for v, of in zip(values, owners, strict=True)]
                found[name] = pd.Series(words, frame.index, dtype=object)
        return found.rename(self.labels.name) if frame.index.name == "covariate" else found

    def _fields(self, record: Any, names: list[str]) -> dict[str, Any]:
        owner = getattr(record, "covariate", None)
        owner = owner if isinstance(owner, str) and not getattr(record, "continuous", 0) else ""
        return {n: self(getattr(record, n), n, owner) for n in names if n not in _AS_THEY_ARE}

    def __call__(self, value: Any, field: str = "", covariate: str = "") -> Any:
        if isinstance(value, Column):
            found = self.labels.column(value.name) or value  # a source may lack what others have
            return replace(found, in_observational=value.in_observational)
        if isinstance(value, pd.DataFrame):
            return self._frame(value, covariate)
        if isinstance(value, pd.Series | dict):
            items = {key: self(item, str(key)) for key, item in value.items()}
            return pd.Series(items) if isinstance(value, pd.Series) else items
        if type(value) in (tuple, list):
            return type(value)(self(item, field, covariate) for item in value)
        if isinstance(value, Summaries):
            return value.given(**self._fields(value, list(vars(value))))
        if not dataclasses.is_dataclass(value) or isinstance(value, type):
            return self._word(value, field, covariate) if pd.api.types.is_scalar(value) else value
        names = [each.name for each in dataclasses.fields(value) if each.init]
        names = [name for name in names if name in _NAMES or not isinstance(value, Roles)]
        copy = replace(value, **self._fields(value, names))
        if isinstance(copy, Description):
            return _LabelledDescription(**vars(copy), labels=self.labels)
        return copy


def _description(value: object) -> Description | None:
    value = value.record if isinstance(value, Summaries) else value
    value = value.description if isinstance(value, FitRecord) else value
    return value if isinstance(value, Description) else None


def for_readers(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """One of the arguments must be a description, a fit's record or its completed summaries."""

    @functools.wraps(function)
    def labelled(*records: Any, **options: Any) -> Returned:
        description = next(filter(None, map(_description, records)))
        labels = labels_of(description)
        if not (isinstance(description, _LabelledDescription) or labels.change_nothing):
            records = _Relabelling(labels)(records)
        return function(*records, **options)

    return labelled
