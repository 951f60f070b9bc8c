"""Average effects over the trial's people, by each estimator."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats
from trialfuse.inference.intervals import CONFIDENCE, Interval
from trialfuse.outcomes.measures import Measure
from trialfuse.outcomes.outcome import Outcome
from trialfuse.tables.table import Schema

_NUMBERS = ["estimate", "lower", "upper", "standard_error"]


def effect_row(measure: Measure, interval: Interval, confidence: float) -> tuple[float, ...]:
    """The estimate, its limits, its standard error (of the log, for a ratio) and its p-value."""
    shown = measure.shown(np.array([interval.estimate, *interval.limits(confidence)]))
    p_value = np.nan if np.isnan(shown).all() else interval.p_value()
    return *shown.tolist(), interval.standard_error, p_value


def effects_frame(rows: list[tuple[object, ...]]) -> pd.DataFrame:
    """From rows of the estimator, the arm, the measure, its level, and an `effect_row`."""
    frame = pd.DataFrame(
        rows, columns=["estimator", "arm", "measure", "level", *_NUMBERS, "p_value"]
    )
    frame["level"] = pd.Series([row[3] for row in rows], dtype=object)
    return without_empty_level(frame)


def without_empty_level(frame: pd.DataFrame) -> pd.DataFrame:
    """Only an outcome with measures by level has that column."""
    return frame if frame["level"].notna().any() else frame.drop(columns="level")


def width_ratio(effects: pd.DataFrame, outcome: Outcome, of_difference: bool) -> float:
    """The fused intervals' width over the anchored ones', for the headline or the difference, and
    summed over arms and unordered levels. A ratio's is that of its log. One if it is unknown."""
    measure = outcome.difference(outcome.quantities[0][0]) if of_difference else outcome.headline
    rows = effects[effects["measure"] == measure.name]
    with np.errstate(all="ignore"):
        limits = rows[["lower", "upper"]].to_numpy(dtype=float)
        widths = np.diff(np.log(limits) if measure.is_ratio else limits)[:, 0]
    fused, anchored = (widths[rows["estimator"] == name] for name in ("fused", "anchored"))
    known = np.isfinite(anchored) & (anchored > 0)
    return float(fused[known].sum() / anchored[known].sum()) if known.any() and len(fused) else 1.0


def people_bought(ratio: float, people: float) -> float:
    """The further trial patients that would narrow an interval by this ratio."""
    return people * (max(ratio, 1e-6) ** -2 - 1) if ratio < 1 else 0.0


class Means(Protocol):
    """One estimator's arm means."""

    def compare(self, measure: Measure, arm: int, against: int) -> Interval: ...

    def level(self, arm: int, weights: Floats) -> Interval: ...


@dataclass(frozen=True)
class Estimators:
    """Each arm's mean over one set of people, by each estimator, the headline's first."""

    schema: Schema
    means: dict[str, Means]

    def effects(
        self, measures: list[Measure], against: int | None = None, confidence: float = CONFIDENCE
    ) -> pd.DataFrame:
        base = self.schema.control if against is None else against
        return effects_frame(
            [
                (
                    name,
                    label,
                    m.name,
                    m.level,
                    *effect_row(m, means.compare(m, arm, base), confidence),
                )
                for name, means in self.means.items()
                for arm, label in enumerate(self.schema.arm_labels)
                if arm != base
                for m in measures
            ]
        )

    def arm_means(self) -> pd.DataFrame:
        """Each arm's share of each level, or its mean or risk."""
        outcome = self.schema.outcome
        outputs = list(zip(outcome.levels or (None,), np.eye(outcome.outputs), strict=False))
        found = (
            (name, label, level, means.level(arm, weights))
            for name, means in self.means.items()
            for arm, label in enumerate(self.schema.arm_labels)
            for level, weights in outputs
        )
        rows = [(*key, mean.estimate, *mean.limits(), mean.standard_error) for *key, mean in found]
        return pd.DataFrame(rows, columns=["estimator", "arm", "level", *_NUMBERS])
