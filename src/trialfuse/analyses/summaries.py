"""What a report shows beyond the fit's own record. None of it is anyone's row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from trialfuse import progress
from trialfuse.analyses.effects.tests import describe_tests
from trialfuse.analyses.fitting import adjustment_frame, describe_findimb
from trialfuse.analyses.folds import FOLDS, MOST_FOLDS, Folds
from trialfuse.analyses.participants import describe_arms, describe_baseline
from trialfuse.analyses.policy.record import PolicyMaker, PolicyRecord
from trialfuse.analyses.policy.terms import Terms, usual_terms
from trialfuse.analyses.sensitivity.assumed_bias import BiasRecord, describe_bias
from trialfuse.analyses.sensitivity.dropout import describe_dropout
from trialfuse.analyses.subgroups.benefit import (
    Benefit,
    Subgroups,
    describe_benefit,
    describe_subgroups,
)
from trialfuse.analyses.subgroups.curves import (
    Curve,
    describe_curves,
    influential_covariates,
    leading_modifiers,
)
from trialfuse.analyses.subgroups.kinds import Kinds, describe_kinds
from trialfuse.analyses.survival_curves import describe_follow_up
from trialfuse.analyses.validation.record import ValidationRecord, describe_validation
from trialfuse.caching import knowing, known
from trialfuse.checked import checked_count
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.several import NEEDS_ONE
from trialfuse.results.fit import NEEDS_BOTH, FindImb, FitRecord

_OF_BOTH_TABLES = ("adjustment_sets", "findimb", "sensitivity")
OF_EACH_SOURCE = (*_OF_BOTH_TABLES, "follow_up")
_MOST_POLICIES = 3  # in a report


@dataclass(frozen=True)
class Unavailable:
    """In place of a summary that the rest of a report can do without."""

    reason: str


@dataclass(frozen=True, eq=False)
class Summaries:
    """Each is computed from the rows when it is first read, or comes from a saved model."""

    record: FitRecord
    analysis: Analysis | None = None
    drawn: dict[str, Curve] = field(default_factory=dict)  # the curves so far, by covariate
    policies: dict[Terms, PolicyRecord] = field(default_factory=dict)  # those so far
    sources: dict[str, "Summaries"] = field(default_factory=dict)  # if there are several
    _makers: dict[int, PolicyMaker] = field(default_factory=dict)  # by their folds

    def with_rows(self) -> Analysis:
        if self.analysis is None:
            raise InputError("A saved model holds no rows, and this needs them. Fit it again.")
        return self.analysis

    def with_both_tables(self) -> Analysis:
        if self.record.description.alone:
            raise InputError(NEEDS_BOTH)
        return self.with_one_source()

    def with_one_source(self) -> Analysis:
        if self.sources:
            raise InputError(NEEDS_ONE)
        return self.with_rows()

    @cached_property
    def influential(self) -> tuple[str, ...]:
        return influential_covariates(self.record, self.with_rows())

    @cached_property
    def curves(self) -> tuple[Curve, ...]:
        return self.curves_along(self.influential)

    @cached_property
    def modifiers(self) -> tuple[Curve, ...]:
        return self.curves_along(leading_modifiers(self.record, self.with_rows()))

    @cached_property
    def benefits(self) -> tuple[Benefit, ...]:
        return describe_benefit(self.record, self.with_rows())

    @cached_property
    def subgroups(self) -> tuple[Subgroups, ...]:
        return describe_subgroups(self.record, self.with_rows())

    @cached_property
    def kinds(self) -> Kinds | None:
        found = self.record.boundary.modifiers
        names = [each.covariate for each in self.modifiers if each.covariate in found]
        names += self.influential
        return describe_kinds(self.record, self.with_rows().dataset.randomized, names)

    @cached_property
    def arms(self) -> pd.DataFrame:
        return describe_arms(self.with_rows().dataset)

    @cached_property
    def baseline(self) -> pd.DataFrame:
        return describe_baseline(self.record, self.with_rows().dataset)

    @cached_property
    def adjustment_sets(self) -> pd.DataFrame:
        test = self.with_both_tables().backend.adjustment_test()
        return adjustment_frame(self.record.description.schema, test)

    @cached_property
    def findimb(self) -> FindImb:
        found = self.with_both_tables().backend.findimb()
        return describe_findimb(self.record.description.schema, found)

    @cached_property
    def sensitivity(self) -> BiasRecord:
        return describe_bias(self.record, self.with_both_tables())

    @cached_property
    def dropout(self) -> pd.DataFrame:
        return describe_dropout(self.with_rows())

    @cached_property
    def optional_effects(self) -> pd.DataFrame:
        measures = self.record.description.schema.outcome.optional_measures()
        return self.with_rows().estimators.effects(measures)

    @cached_property
    def follow_up(self) -> pd.DataFrame:
        return describe_follow_up(self.with_rows())

    @cached_property
    def tests(self) -> pd.DataFrame:
        return describe_tests(self.with_rows())

    @cached_property
    def validation(self) -> ValidationRecord | Unavailable:
        try:
            return describe_validation(self.maker())
        except InputError as refusal:
            return Unavailable(str(refusal))

    def curves_along(self, names: Sequence[str]) -> tuple[Curve, ...]:
        every = [column.name for column in self.record.description.schema.covariates]
        if new := [every.index(name) for name in names if name not in self.drawn]:
            found = describe_curves(self.record, self.with_rows().dataset, new)
            self.drawn.update({curve.covariate: curve for curve in found})
        return tuple(self.drawn[name] for name in names)

    def maker(self, folds: int = FOLDS) -> PolicyMaker:
        if (count := checked_count("`folds`", folds, 2, MOST_FOLDS)) not in self._makers:
            self._makers[count] = PolicyMaker(self.record, Folds.of(self.with_rows(), count))
        return self._makers[count]

    def policy(self, terms: Terms) -> PolicyRecord:
        if terms not in self.policies:
            self.policies[terms] = self.maker().describe(terms)
        return self.policies[terms]

    @property
    def shown_policies(self) -> list[PolicyRecord]:
        """The last few that the user asked for, or else the usual ones."""
        usual = usual_terms(self.record.description.schema, self.record.options)
        asked = [terms for terms in self.policies if terms not in usual][-_MOST_POLICIES:]
        return [self.policies[terms] for terms in asked or usual if terms in self.policies]

    def given(self, **values: Any) -> "Summaries":
        """A copy with these fields, which takes these summaries as computed."""
        fields = {name: values.pop(name) for name in self.__dataclass_fields__.keys() & values}
        return knowing(replace(self, **fields), **known(self, *_COMPUTED) | values)

    def completed(self, **values: Any) -> "Summaries":
        """Compute every summary but these `values`, which stand in the copy that is returned."""
        passed = (*values, *_OF_BOTH_TABLES * (self.record.description.alone or bool(self.sources)))
        steps = [(self, name) for name in _COMPUTED if name not in passed]
        steps += [(each, name) for each in self.sources.values() for name in OF_EACH_SOURCE]
        for done, (owner, name) in enumerate(steps, start=1):
            getattr(owner, name)
            progress.advance("Summarizing the fit", done, len(steps))
        found = self.given(**values)
        if found.analysis and not isinstance(found.validation, Unavailable):
            for terms in usual_terms(self.record.description.schema, self.record.options):
                found.policy(terms)
        return found


_COMPUTED = [name for name, each in vars(Summaries).items() if isinstance(each, cached_property)]
