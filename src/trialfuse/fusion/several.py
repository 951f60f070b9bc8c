"""Several sources. Each meets the trial as a lone one would, with its own search, bias and verdict,
and all share one anchored estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from trialfuse.arrays import Floats, Mask, systematic_sample
from trialfuse.caching import knowing, known
from trialfuse.errors import InputError
from trialfuse.fusion.analysis import Analysis, Carried
from trialfuse.fusion.blend import Blend, Blended
from trialfuse.fusion.sides import SeveralSides, Sides
from trialfuse.fusion.verdict import Verdict, least_favourable
from trialfuse.inference.arm_means import ArmMeans
from trialfuse.inference.design import Design
from trialfuse.inference.scores import Scores
from trialfuse.inference.transport import Transport
from trialfuse.tables.table import Table
from trialfuse.tables.view import View

NEEDS_ONE = "This concerns one source, and there are several. Fit that source alone with the trial."
_PEOPLE, _DRAWS = 100, 128  # that measure a posterior's variance, to within about a tenth
# Standard errors by which a bias must pass `max_bias` for its source to be left out. The choice
# looks at the trial, and so could cost as much coverage as its level, 0.3%.
_CLEARLY_PAST = 3.0


def _reread(design: Design, view: View) -> Design:
    """With the same units, so that estimates from either share their errors."""
    return knowing(replace(design, table=view(design.table)), units=design.units)


def _reread_scores(scores: Scores, view: View) -> Scores:
    declared = scores.declared and _reread(scores.declared, view)
    return replace(scores, design=_reread(scores.design, view), declared=declared)


@dataclass(frozen=True)
class Backends:
    """What the sources say without the trial's outcomes. Each counts by its people."""

    analyses: Mapping[str, Analysis]
    views: tuple[View, ...]
    overlaps: Floats  # (sources, sources): the correlations that shared people give them

    @cached_property
    def observational(self) -> Blended:
        people = np.array([a.dataset.outcome_moments.totals[0] for a in self.analyses.values()])
        parts = tuple(each.backend.observational for each in self.analyses.values())
        return Blended(parts, self.views, tuple((people / people.sum()).tolist()))

    def inclusive(self) -> None:
        return None

    @property
    def gap_doubt(self) -> None:
        return None

    def prognosis(self, people: Table) -> Floats:
        parts = zip(self.analyses.values(), self.views, self.observational.shares, strict=True)
        return np.sum([share * a.backend.prognosis(view(people)) for a, view, share in parts], 0)

    @property
    def frailties(self) -> tuple[float, ...]:
        largest = int(np.argmax(self.observational.shares))
        return list(self.analyses.values())[largest].backend.frailties

    def fuse(self) -> NoReturn:
        raise InputError(NEEDS_ONE)

    def adjustment_test(self, boundary_only: bool = False) -> NoReturn:
        raise InputError(NEEDS_ONE)

    def findimb(self) -> NoReturn:
        raise InputError(NEEDS_ONE)


@dataclass(frozen=True)
class Several(Analysis):
    """Its dataset has every source's covariates."""

    backend: Backends

    @cached_property
    def members(self) -> dict[str, Analysis]:
        """Each source's analysis, on the trial's one set of scores."""
        found = {}
        for (name, alone), view in zip(self.backend.analyses.items(), self._views, strict=True):
            scores = _reread_scores(self.scores, view)  # nothing from its own scores is kept
            found[name] = knowing(replace(alone), scores=scores, **known(alone, "source"))
        return found

    @property
    def _views(self) -> tuple[View, ...]:
        return self.backend.views

    @cached_property
    def verdict(self) -> Verdict:
        return least_favourable([each.verdict for each in self.members.values()])

    def _precision(self, member: Analysis) -> float:
        """Of its predictions, less the trial's part of that, which every source has."""
        people, own = member.scores.people, member.dataset.outcome_moments.totals[0]
        part = own / (own + member.scores.trial.weights.sum())
        people = people.take(systematic_sample(people.weights, min(len(people), _PEOPLE)))
        arms = range(self.dataset.schema.arm_count)
        responses = member.predictor.fused.thinned(_DRAWS).responses(people, arms)
        return part / max(float(responses.var(axis=1).mean()), 1e-300)

    @cached_property
    def shares(self) -> Floats:
        """Of each source in the predictions, by the precision that it brings. A rejected source's
        take the effect from the trial alone, as the others' could. So it counts only for the
        precision that it has beyond theirs, which is that of how the covariates act."""
        precisions = np.array([self._precision(each) for each in self.members.values()])
        rejected = np.array([each.rejected for each in self.members.values()])
        precisions = np.maximum(precisions - rejected * precisions[~rejected].sum(), 0.0)
        return precisions / precisions.sum()

    @cached_property
    def predictor(self) -> Blend:
        return Blend.of([m.predictor for m in self.members.values()], self._views, self.shares)

    @cached_property
    def past_bound(self) -> Mask:
        """The sources whose bias is plainly over `max_bias`, unless that is all of them."""
        bound = np.inf if self.options.max_bias is None else self.options.max_bias
        past = [
            any(
                abs(c.bias) - _CLEARLY_PAST * c.standard_error > bound
                for c in m.verdict.comparisons
            )
            for m in self.members.values()
        ]
        return np.array(past) & (not all(past))

    def _joined(self, parts: Sequence[Sides]) -> SeveralSides:
        conflicts = np.array([each.verdict.label == "conflict" for each in self.members.values()])
        return SeveralSides.joining(
            parts, ~conflicts | conflicts.all(), ~self.past_bound, self.backend.overlaps
        )

    @cached_property
    def sides(self) -> Sides:
        return self._joined([each.sides for each in self.members.values()])

    def sides_among(self, among: Mask, by: Sequence[int] = ()) -> Sides:
        pairs = zip(self.members.values(), self._views, strict=True)
        return self._joined([each.sides_among(among, view.own(by)) for each, view in pairs])

    def carried_to(self, people: Table) -> Carried:
        pairs = zip(self.members.values(), self._views, strict=True)
        parts = [(each.carried_to(view(people)), view) for each, view in pairs]

        def sides(
            found: Transport, anchored: ArmMeans, among: Mask, inside: Mask, by: Sequence[int]
        ) -> Sides:
            def seen(view: View) -> Transport:
                scores, target = _reread_scores(found.scores, view), _reread(found.target, view)
                return replace(found, scores=scores, target=target)

            return self._joined(
                [of(seen(v), anchored, among, inside, v.own(by)) for of, v in parts]
            )

        return sides
