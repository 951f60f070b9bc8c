"""What a fit shows on the user's own trial: cross-validation, and the effect under a bias."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialfuse.analyses.sensitivity.assumed_bias import (
    BiasRecord,
    bias_table,
    bound_table,
    checked_biases,
)
from trialfuse.analyses.sources import stacked
from trialfuse.analyses.summaries import Summaries, Unavailable
from trialfuse.analyses.validation.record import ValidationRecord, describe_validation
from trialfuse.api.plots import figure_of
from trialfuse.api.result import Result
from trialfuse.arrays import Floats
from trialfuse.errors import InputError
from trialfuse.report.bias_text import (
    bias_paragraphs,
    bias_text,
    bound_paragraphs,
    dropout_paragraphs,
)
from trialfuse.report.layout import page, paragraph
from trialfuse.report.source_text import source_heading
from trialfuse.report.validation_text import (
    policy_sentences,
    validation_paragraphs,
    validation_text,
)
from trialfuse.results.description import Description
from trialfuse.results.fit import NEEDS_BOTH, FitRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from trialfuse.report.drawing import Panel


@dataclass(frozen=True, repr=False, eq=False)
class OfFit(Result):
    fitted: FitRecord

    @property
    def description(self) -> Description:
        return self.fitted.description


@dataclass(frozen=True, repr=False, eq=False)
class Validation(OfFit):
    """Cross-validation on the trial's rows. Print it for the answer in plain words."""

    record: ValidationRecord

    @property
    def table(self) -> pd.DataFrame:
        """By method, the held-out loss and its excess over the fused one, with 95% limits."""
        return self.record.losses.copy()

    @property
    def calibration(self) -> pd.DataFrame:
        """By group of predictions: people, predicted, observed, lower, upper."""
        return self.record.calibration.copy()

    @property
    def policies(self) -> pd.DataFrame:
        """The mean outcome if people are treated by benefit or all alike, and the gain."""
        if self.record.policies is None:
            raise InputError(policy_sentences(self.fitted, self.record))
        return self.record.policies.copy()

    def plot(self) -> "Figure":
        from trialfuse.report.validation_plots import validation_panels

        return figure_of(validation_panels(self.fitted, self.record))

    def __str__(self) -> str:
        return validation_text(self.fitted, self.record)

    def _contents(self) -> dict[str, Any]:
        return {"answer": validation_paragraphs(self.fitted, self.record), **vars(self.record)}


@dataclass(frozen=True, repr=False, eq=False)
class BiasSensitivity(OfFit):
    """The fused effect as a function of the observational table's assumed bias, and what the
    drop-outs could change. A trial alone has only the second."""

    record: BiasRecord | None
    dropout: pd.DataFrame
    """By arm: the `conclusion`, and for the `dropouts_of` it and of the control their `share`, the
    `shift` in their outcomes that would change it, and whether that is `possible`."""
    asked: Floats | None = None  # the bounds to tabulate, in place of round ones

    @property
    def _bias(self) -> BiasRecord:
        if self.record is None:
            raise InputError(NEEDS_BOTH)
        return self.record

    @property
    def table(self) -> pd.DataFrame:
        """arm, bias, estimate, lower, upper, conclusion, and whether the trial rules it out. Of a
        trial alone, `dropout`."""
        return (self.record.table if self.record else self.dropout).copy()

    @property
    def bounds(self) -> pd.DataFrame:
        """The shortest interval that holds up to each bound on the bias: arm, max_bias, estimate,
        lower, upper, conclusion, and whether the trial has `contradicted` that bound."""
        return bound_table(self._bias.lines, self.asked)

    @property
    def tipping(self) -> pd.DataFrame:
        """By arm: the conclusion without bias, the smallest bias that changes it, whether the
        trial rules that out, the biases that it allows, and the largest `max_bias` at which the
        conclusion survives."""
        rows = [
            {
                "arm": line.arm,
                **({} if line.level is None else {"level": line.level}),
                "conclusion": line.conclusion(),
                "bias": (point := next(iter(line.turning_points), float("inf"))),
                "ruled_out": line.ruled_out(point),
                "allowed_lower": line.measured.lower,
                "allowed_upper": line.measured.upper,
                "max_bias": line.largest_bound,
            }
            for line in self._bias.lines
        ]
        return pd.DataFrame(rows)

    def _panels(self) -> "list[Panel]":
        from trialfuse.report.validation_plots import bias_panels, bound_panels

        found = self.fitted, self._bias
        return bias_panels(*found) + bound_panels(*found)

    def plot(self) -> "Figure":
        return figure_of(self._panels())

    def __str__(self) -> str:
        lost = map(paragraph, dropout_paragraphs(self.fitted, self.dropout))
        return page(
            [bias_text(self.fitted, self.record, self.bounds) if self.record else "", *lost]
        )

    def _contents(self) -> dict[str, Any]:
        lost = dropout_paragraphs(self.fitted, self.dropout)
        if self.record is None:
            return {"answer": lost, "dropout": self.dropout}
        return {
            "answer": bias_paragraphs(self.fitted, self.record)
            + bound_paragraphs(self.fitted, self.record)
            + lost,
            "tipping": self.tipping,
            "table": self.record.table,
            "bounds": self.bounds,
            "dropout": self.dropout,
        }


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SourcesSensitivity(BiasSensitivity):
    """The same for each of several sources, as if it were the only one. Tables have a `source`."""

    parts: dict[str, BiasSensitivity]

    @property
    def table(self) -> pd.DataFrame:
        return stacked({name: part.table for name, part in self.parts.items()})

    @property
    def bounds(self) -> pd.DataFrame:
        return stacked({name: part.bounds for name, part in self.parts.items()})

    @property
    def tipping(self) -> pd.DataFrame:
        return stacked({name: part.tipping for name, part in self.parts.items()})

    def _panels(self) -> "list[Panel]":
        from trialfuse.report.source_plots import titled

        return [each for name, part in self.parts.items() for each in titled(name, part._panels())]

    def __str__(self) -> str:
        texts = (f"{source_heading(name)}\n\n{part}" for name, part in self.parts.items())
        return page([*texts, super().__str__()])

    def _contents(self) -> dict[str, Any]:
        found = super()._contents()
        said = [
            t for n, p in self.parts.items() for t in (source_heading(n), *p._contents()["answer"])
        ]
        tables = {"tipping": self.tipping, "table": self.table, "bounds": self.bounds}
        return found | tables | {"answer": said + found["answer"]}


def validate(fit: Summaries, folds: int | None) -> Validation:
    if folds is not None:
        return Validation(fit.record, describe_validation(fit.maker(folds)))
    if isinstance(fit.validation, Unavailable):
        raise InputError(fit.validation.reason)
    return Validation(fit.record, fit.validation)


def sensitivity(fit: Summaries, biases: Sequence[float] | None) -> BiasSensitivity:
    if fit.record.description.alone and biases is None:
        if fit.dropout.empty:
            raise InputError(
                "With no observational table and no drop-outs, there is nothing to vary."
            )
        return BiasSensitivity(fit.record, None, fit.dropout.copy())
    if not fit.sources:
        return _of_source(fit, biases, fit.dropout.copy())
    parts = {name: _of_source(each, biases, fit.dropout[:0]) for name, each in fit.sources.items()}
    return SourcesSensitivity(fit.record, None, fit.dropout.copy(), parts=parts)


def _of_source(
    fit: Summaries, biases: Sequence[float] | None, dropout: pd.DataFrame
) -> BiasSensitivity:
    found, bounds = fit.sensitivity, None
    if biases is not None:
        found = replace(found, table=bias_table(found.lines, assumed := checked_biases(biases)))
        bounds = np.unique(np.abs(assumed))
    return BiasSensitivity(fit.record, found, dropout, bounds)
