"""A time to an event, with right censoring, competing causes and delayed entry."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.checked import checked_number
from trialfuse.column import Label
from trialfuse.outcomes.family import Family
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.measures import Measure, risk_difference, risk_ratio
from trialfuse.outcomes.outcome import Fault, Outcome

_LEAST_RISK = 1e-9  # keeps the link finite


def _log_hazard_ratio(means: Floats) -> Floats:
    """Of the cause's cumulative hazards by the horizon: the hazard ratio, if that is constant.
    A trial's own estimates come from the log-rank score instead."""
    risks = means[..., 0]
    ended = np.minimum(risks + means[..., 2:].sum(axis=-1), 1 - _LEAST_RISK)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(risks * np.where(ended > 0, -np.log1p(-ended) / ended, 1.0))
        return logs[..., 1] - logs[..., 0]


HAZARD_RATIO = Measure("hazard_ratio", _log_hazard_ratio, is_ratio=True)


@dataclass(frozen=True)
class Survival(Outcome):
    """The levels of its "event" column are censoring, the event of interest, and any others."""

    kind, likelihood = "survival", Hazards
    range, roles, in_percent, is_censored = (0.0, 1.0), ("event", "entry"), True, True
    loss_name = "Brier score"
    model_name = "piecewise-exponential regression (a baseline hazard for each arm)"
    formula = "the log of the cumulative hazard by the horizon is x·b"
    link_effect = "hazard ratio"
    link_note = "The same hazard ratio changes a middling risk more than a very low or high one"

    horizon: float = 1.0
    knots: tuple[float, ...] = ()
    arms: int = 1
    reach: float = np.inf  # nobody was followed for longer
    lead: float = 0.0
    ties: tuple[float, ...] = ()

    def faults(self, columns: Mapping[str, Floats]) -> Iterator[Fault]:
        times = columns["outcome"]
        yield Fault(
            "outcome",
            times < 0,
            "a time to an `event` is never negative. Mend its dates, or declare a code for a gap in"
            " `missing`",
        )
        if (entries := columns.get("entry")) is not None:
            yield Fault(
                "entry",
                (entries < 0) | (entries > times),
                f"an `entry` lies between 0 and that row's {self.name!r}. Count both from the same"
                " origin, in the same units",
            )

    @property
    def causes(self) -> int:
        return len(self.further["event"].levels) - 1

    @property
    def outputs(self) -> int:
        return self.hazards.outputs

    @property
    def scores(self) -> Floats:
        return np.eye(self.outputs)[0]

    @property
    def hazards(self) -> Hazards:
        shared = ("horizon", "knots", "arms", "causes", "lead", "ties")
        return Hazards(**{name: getattr(self, name) for name in shared})

    def risk_time(self, time: float | None = None) -> float:
        return checked_number("`time`", self.horizon if time is None else time, 0, self.reach)

    def with_arms(self, count: int) -> Self:
        return replace(self, arms=count)

    def family(self, *arguments: Any, **keywords: Any) -> Family:
        return replace(
            self.hazards, normal_scale=super().family(*arguments, **keywords).normal_scale
        )

    def measures(self, better: str | None = None) -> list[Measure]:
        restricted = Measure(
            "restricted_mean_difference",
            lambda means: self.horizon * (means[..., 1, 1] - means[..., 0, 1]),
            bound=self.horizon,
        )
        return [self.difference(), risk_ratio(0), restricted, HAZARD_RATIO]

    def difference(self, level: Label | None = None) -> Measure:
        return risk_difference(0)

    def losses(self, observed: Floats, predicted: Floats) -> Floats:
        """(y - p)² is linear in a y of zero or one, so it holds for what stands in for one."""
        return observed[0] * (1 - 2 * predicted[0]) + predicted[0] ** 2

    def link(self, responses: Floats) -> Floats:
        return np.log(-np.log1p(-np.clip(responses, _LEAST_RISK, 1 - _LEAST_RISK)))

    def inverse_link(self, links: Floats) -> Floats:
        return -np.expm1(-np.exp(links))

    @property
    def event(self) -> str:
        """The event of interest, in words."""
        column = self.further["event"]
        return column.having(column.levels[1])

    @property
    def description(self) -> str:
        entry = self.further.get("entry")
        return (
            f"the time to {self.event}"
            + ", with which other events compete" * (self.causes > 1)
            + (f", observed from {entry.name} on" if entry else "")
        )

    @property
    def _until(self) -> str:
        time, unit = f"{self.horizon:,.10g}", self.column.unit
        return f"up to {time} {unit}" if unit else f"up to {self.name} {time}"

    @property
    def title(self) -> str:
        """A column of times is often called just "days", so their event names the outcome."""
        return f"the time to {self.event}"

    def quantity(self, level: object = None) -> str:
        return f"the risk of {self.event} {self._until}"

    @property
    def scale_note(self) -> str:
        return (
            f"Risks are {self._until}. The restricted mean is the time"
            " without an event up to then. The trial's hazard ratio is over all follow-up"
            + (", for this cause alone" * (self.causes > 1))
            + "; an observational one compares cumulative hazards by that time."
        )
