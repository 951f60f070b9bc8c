"""What a fit predicts for new people."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from trialfuse.api.extrapolation import far_rows, warn_of_extrapolation
from trialfuse.arrays import Floats
from trialfuse.columns.factors import match_level
from trialfuse.errors import InputError
from trialfuse.fusion.prediction import Predictor, Question
from trialfuse.loading.new_rows import load_rows
from trialfuse.reading.options import FileOptions
from trialfuse.results.fit import FitRecord
from trialfuse.tables.table import Table


class FitPredictions:
    record: FitRecord

    def _needed(self) -> list[int]:
        """The places of the covariates that new rows must have."""
        inclusion = self.record.boundary.terms["inclusion"]
        matter = inclusion.index.isin(self.record.boundary.covariates) | (inclusion > 0.5)
        return np.flatnonzero(matter).tolist()

    def _people(self, rows: Any, reading: FileOptions | None = None) -> tuple[Table, pd.Index]:
        if isinstance(rows, Table):  # read once, for several predictions
            return rows, pd.RangeIndex(len(rows))
        table, index = load_rows(rows, self.record.description.schema, self._needed(), reading)
        warn_of_extrapolation(far_rows(self.record, table))
        return table, index

    def _arm(self, value: Any, argument: str) -> int:
        treatment = self.record.description.schema.treatment
        assert treatment is not None
        if value is None:
            arms = ", ".join(map(repr, treatment.levels))
            raise InputError(f"Name an arm of {treatment.name!r} with `{argument}`: {arms}.")
        return match_level(treatment, value)

    def _weights(self, level: Any) -> Floats:
        schema = self.record.description.schema
        levels = schema.outcome.levels
        if level is not None and not levels:
            raise InputError(
                f"{schema.outcome.name!r} is {schema.outcome.description}; leave out `level`."
            )
        if level is not None:
            return np.eye(len(levels))[match_level(schema.outcome.column, level)]
        if (scores := schema.outcome.scores) is None:
            raise InputError(
                f"{schema.outcome.name!r} has unordered levels, so it has no mean. Pick one with"
                f" `level`: {', '.join(map(repr, levels))}."
            )
        return scores

    def _asked(self, level: Any, time: float | None) -> tuple[Predictor, Floats]:
        """The predictor, and the weights on its outputs."""
        outcome, weights = self.record.description.schema.outcome, self._weights(level)
        if (time := outcome.risk_time(time)) is None:
            return self.record.predictor, weights
        return self.record.predictor.by(time), np.ones(1)

    def predict(
        self,
        rows: Any,
        do: Any = None,
        level: Any = None,
        time: float | None = None,
        **reading: Unpack[FileOptions],
    ) -> pd.DataFrame:
        """Each row's chance of the event, or mean, under the arm `do`: estimate, lower, upper.

        `level` asks for the chance of one level instead. Of a time to an event it is the risk by
        `time`, by default the horizon. `separator`, `decimal`, `encoding`, `sheet`, `catalog` and
        `date_format` say how `rows` is written.
        """
        arms, (predictor, weights) = [self._arm(do, "do")], self._asked(level, time)
        table, index = self._people(rows, reading)
        return self._frame(
            predictor.summaries(table, arms, weights), Question(arms, weights), index
        )

    def risk_curves(
        self,
        rows: Any,
        do: Any = None,
        times: Sequence[float] | None = None,
        **reading: Unpack[FileOptions],
    ) -> pd.DataFrame:
        """Each row's risk of the event under the arm `do`, with a column for each of the `times`:
        by default, twenty steps up to the horizon. With no competing event, one less that is the
        person's survival curve."""
        outcome = self.record.description.schema.outcome
        if (horizon := outcome.risk_time()) is None:
            raise InputError("Risk curves are of a time to an event. Name its `event` column.")
        steps = np.linspace(0, horizon, 21) if times is None else np.ravel(times)
        arm, asked = self._arm(do, "do"), {t: self._asked(None, t)[0] for t in steps.tolist()}
        table, index = self._people(rows, reading)
        curves = {time: each.means(table, arm)[:, 0] for time, each in asked.items()}
        return pd.DataFrame(curves, index).rename_axis(columns=outcome.name)

    def predict_proba(
        self, rows: Any, do: Any = None, **reading: Unpack[FileOptions]
    ) -> pd.DataFrame:
        """Each row's chance of each outcome level under the arm `do`."""
        outcome, arm = self.record.description.schema.outcome, self._arm(do, "do")
        if not outcome.levels:
            raise InputError(
                f"{outcome.name!r} is {outcome.description}, so it has no levels; use `predict`."
            )
        table, index = self._people(rows, reading)
        return pd.DataFrame(self.record.predictor.means(table, arm), index, list(outcome.levels))

    def benefit(
        self,
        rows: Any,
        arm: Any = None,
        level: Any = None,
        time: float | None = None,
        **reading: Unpack[FileOptions],
    ) -> pd.DataFrame:
        """Each row's effect of `arm` against the control, on what `predict` gives: estimate,
        lower, upper, probability_higher and, given `better`, probability_better."""
        schema = self.record.description.schema
        two_arms = arm is None and schema.arm_count == 2
        treated = 1 - schema.control if two_arms else self._arm(arm, "arm")
        if treated == schema.control:
            raise InputError(f"{arm!r} is the control; name the arm to compare with it.")
        predictor, weights = self._asked(level, time)
        table, index = self._people(rows, reading)
        question = Question([treated, schema.control], weights)
        return self._frame(predictor.summaries(table, *question), question, index)

    def _frame(self, found: Floats, question: Question, index: pd.Index) -> pd.DataFrame:
        if len(question.arms) == 1:
            return pd.DataFrame(found[:, :3], index, ["estimate", "lower", "upper"])
        frame = pd.DataFrame(found, index, ["estimate", "lower", "upper", "probability_higher"])
        outcome, better = self.record.description.schema.outcome, self.record.options.direction
        # More of a middle or unordered level is neither better nor worse.
        if better and outcome.is_ordered and question.is_monotone:
            good = bool(np.all(np.diff(question.weights) >= 0)) == (better == "higher")
            frame["probability_better"] = found[:, 3] if good else 1 - found[:, 3]
        return frame
