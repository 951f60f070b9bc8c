"""Whom to give which arm."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from trialfuse.analyses.policy.ranking import Ranking
from trialfuse.analyses.policy.record import PolicyRecord, ranking_of
from trialfuse.analyses.policy.terms import Terms, checked_terms
from trialfuse.analyses.policy.tree import covariates_of
from trialfuse.analyses.summaries import Summaries
from trialfuse.api.extrapolation import far_rows, warn_of_extrapolation
from trialfuse.api.plots import figure_of
from trialfuse.api.validation import OfFit
from trialfuse.errors import InputError
from trialfuse.loading.new_rows import kept_ids, read_new_rows
from trialfuse.reading.options import FileOptions
from trialfuse.report.policy_text import NOT_VALUED, group_sentences, policy_paragraphs, policy_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Policy(OfFit):
    """A rule that gives each person an arm. Print it for the rule and its value in plain words."""

    terms: Terms
    record: PolicyRecord | None  # None if a loaded model was saved without it
    needed: list[int]  # the places of the covariates that new rows must have

    @property
    def _valued(self) -> PolicyRecord:
        if self.record is None:
            raise InputError(NOT_VALUED)
        return self.record

    @property
    def value(self) -> pd.DataFrame:
        """The policy, each single arm and chance: rule, the mean outcome (estimate, lower, upper),
        arm, the mean cost, and the policy's net gain on it (gain, gain_lower, gain_upper)."""
        return self._valued.value.copy()

    @property
    def curve(self) -> pd.DataFrame:
        """The Qini curve: the share treated from the top of the ranking, the gain on treating
        nobody (estimate, lower, upper), and that of the same arms given by chance."""
        return self._valued.targeting.curve.copy()

    @property
    def targeting(self) -> "pd.Series[float]":
        """The test of whether the ranking beats chance: the area between the two lines of `curve`
        (estimate, lower, upper), and its two-sided p_value."""
        found = self._valued.targeting
        return pd.Series([*found.area, found.p_value], ["estimate", "lower", "upper", "p_value"])

    @property
    def rules(self) -> list[str]:
        """A tree's sentences, in the order in which a budget serves them; none for a ranking."""
        return group_sentences(self.fitted, self.record.groups if self.record else ())

    def assign(
        self, rows: Any, id: str | None = None, **reading: Unpack[FileOptions]
    ) -> "pd.Series[Any]":
        """Each row's arm, indexed like `rows` or by their column `id`. At most the budget's share
        of these rows gets another arm than the control, so give everyone who competes at once.

        `separator`, `decimal`, `encoding`, `sheet`, `catalog` and `date_format` say how `rows` is
        written.
        """
        record, schema, far = self.fitted, self.description.schema, Counter[str]()
        assert schema.treatment is not None
        groups, indexed = (
            self.record.groups if self.record else (),
            isinstance(rows, pd.DataFrame | pd.Series),
        )
        rankings, ids, index = [], [], None
        for part in read_new_rows(rows, schema, self.needed, reading, id=id, whole=indexed):
            rankings.append(ranking_of(record, self.terms, groups, part.people))
            ids += [] if part.ids is None else [kept_ids(part.ids)]
            index = part.raw.frame.index if indexed else None
            far += far_rows(record, part.people)
        warn_of_extrapolation(far)
        arms = Ranking.joined(rankings).assigned(
            self.terms.budget, schema.control, record.options.seed
        )
        index = pd.Index(pd.concat(ids), name=id) if ids else index
        return pd.Series(pd.Index(schema.treatment.levels)[arms], index, name=schema.treatment.name)

    def plot(self) -> "Figure":
        """The other rules against the policy, and the Qini curve."""
        from trialfuse.report.policy_plots import policy_panels

        return figure_of(policy_panels(self.fitted, self._valued))

    def __str__(self) -> str:
        return policy_text(self.fitted, self.terms, self.record)

    def _contents(self) -> dict[str, Any]:
        arms = self.description.schema.treatment
        assert arms is not None
        contents = {
            "answer": policy_paragraphs(self.fitted, self.terms, self.record),
            "cost": dict(zip(arms.levels, self.terms.costs, strict=True)),
            "budget": self.terms.budget,
            "depth": self.terms.depth,
            "rules": self.rules,
        }
        if self.record is None:
            return contents
        shares = dict(zip(arms.levels, self.record.shares, strict=True))
        found = {"value": self.value, "curve": self.curve, "targeting": self.targeting}
        return contents | {"shares": shares} | found


def policy(fit: Summaries, needed: list[int], cost: Any, budget: Any, depth: Any) -> Policy:
    terms = checked_terms(fit.record.description.schema, fit.record.options, cost, budget, depth)
    if fit.analysis is not None or terms in fit.policies:
        found = fit.policy(terms)
        needed = covariates_of(found.groups).tolist() if found.groups else needed
        return Policy(fit.record, terms, found, needed)
    if terms.depth is not None:
        raise InputError(
            "A tree is grown on the trial's people, and a saved model holds no rows. Ask the fit"
            " for the same `cost`, `budget` and `depth` and save it again, or leave out `depth`."
        )
    return Policy(fit.record, terms, None, needed)
