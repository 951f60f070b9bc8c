"""Seeing how the data are read, before any fit."""

import dataclasses
import json
from typing import Any

import pandas as pd

from trialfuse.analyses.sources import stacked
from trialfuse.checks.populations import Populations, compare_populations
from trialfuse.columns.names import KEYS
from trialfuse.keywords import takes
from trialfuse.loading.inspection import Inspection
from trialfuse.loading.joint import by_source
from trialfuse.loading.people import design_options
from trialfuse.loading.readings import Reading, readings
from trialfuse.loading.sources import Sources, inspect_all
from trialfuse.options import Options, narrowed
from trialfuse.report import layout
from trialfuse.results.export import plain_data
from trialfuse.tables.findings import Finding
from trialfuse.tables.spelling import counted
from trialfuse.tables.table import RowCount

_SEVERITIES = ("error", "warning", "note")
_MOST_PRINTED = 200
_ALL_CHECKED = Finding(
    "no_covariates",
    "note",
    "No `covariates` were named, so every column was checked. A fit needs them named, and no "
    "check can prove that a column was measured before treatment.",
)


class Check:
    """How each column was read, and everything that was found."""

    def __init__(self, inspection: Inspection, extra: tuple[Finding, ...] = ()) -> None:
        dataset = inspection.dataset
        self.populations = (
            compare_populations(dataset) if dataset and not dataset.alone else Populations()
        )
        """Standardized differences and overlap; empty while there are errors."""
        found = (*inspection.findings, *self.populations.findings, *extra)
        self.findings = tuple(sorted(found, key=lambda each: _SEVERITIES.index(each.severity)))
        """Errors first, then warnings, then notes."""
        self.counts: dict[str, RowCount] = dataset.counts if dataset else {}
        """What became of each table's rows; empty while there are errors."""
        self._read = dict(zip(self.counts or KEYS, inspection.rows, strict=False))
        names = [field.name for field in dataclasses.fields(Reading)]
        columns = pd.DataFrame(map(dataclasses.astuple, readings(inspection)), columns=names)
        self.columns = columns if len(self._read) > 1 else columns.drop(columns="trial")
        """Each column's role and type, and a summary of its values in each table."""

    @property
    def ok(self) -> bool:
        """Whether a fit would accept these data."""
        return all(finding.severity != "error" for finding in self.findings)

    def __str__(self) -> str:
        groups = {s: [f.message for f in self.findings if f.severity == s] for s in _SEVERITIES}
        tally = f"{counted(len(groups['error']), 'error')} and "
        tally += counted(len(groups["warning"]), "warning")
        verdict = "The data can be used" if self.ok else "The data cannot be used yet"
        sections = [layout.paragraph(" ".join([f"{verdict}: {tally}.", *self._row_sentences()]))]
        sections += [
            "\n".join([f"{severity.title()}s", *(layout.paragraph(m, "  - ") for m in messages)])
            for severity, messages in groups.items()
            if messages
        ]
        if len(self.columns):
            shown = self.columns.head(_MOST_PRINTED)
            if len(self._read) < 2:
                shown = shown.rename(columns={"observational": "values"})
            part = f" (the first {len(shown)})" if len(shown) < len(self.columns) else ""
            sections.append(layout.table(f"Columns{part}", shown))
        return layout.page(sections)

    __repr__ = __str__

    def _row_sentences(self) -> list[str]:
        titles = ("The observational table", "The trial") if len(self._read) > 1 else ("The table",)
        return [
            f"{title} has {counted(rows, 'row')}"
            + (f", of which {self.counts[key].used:,} are used." if self.counts else ".")
            for title, (key, rows) in zip(titles, self._read.items(), strict=False)
        ]

    def to_dict(self) -> dict[str, Any]:
        """The results as plain lists, dictionaries, numbers and text."""
        populations = dict(vars(self.populations))
        del populations["findings"]
        return plain_data(
            {
                "ok": self.ok,
                "rows": {key: count.used for key, count in self.counts.items()},
                "row_counts": self.counts,
                "findings": self.findings,
                "columns": self.columns,
                "populations": populations,
            }
        )

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)


class SourcesCheck(Check):
    """The same for several sources, each beside the trial."""

    def __init__(self, found: Sources, extra: tuple[Finding, ...]) -> None:
        self.sources = {name: Check(each) for name, each in found.each.items()}
        """Each source's own check, by name."""
        people = by_source({name: c.populations.findings for name, c in self.sources.items()})
        super().__init__(dataclasses.replace(found.whole, dataset=None), (*people, *extra))
        self.counts = found.whole.dataset.counts if found.whole.dataset else {}
        self.columns = stacked({name: each.columns for name, each in self.sources.items()})
        self._read = dict.fromkeys(KEYS, 0)

    def _row_sentences(self) -> list[str]:
        own = {name: each._row_sentences() for name, each in self.sources.items() if each._read}
        named = [said[0].replace("observational table", f"source {n!r}") for n, said in own.items()]
        return named + next(iter(own.values()), [])[1:]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"sources": {n: c.to_dict() for n, c in self.sources.items()}}


@dataclasses.dataclass(frozen=True)
class CheckArguments(Options):
    observational: Any
    """The observational table, a stacked table or a lone table, as a path or a data frame; or
    several sources by name. A lone table with a design is read as a trial."""
    trial: Any = None
    """The randomized trial."""


@takes(CheckArguments)
def check(given: CheckArguments) -> Check:
    """Read the tables as `fit` would, and report every fault instead of stopping at the first.

    Without `covariates`, every column is checked.

    Examples
    --------
    >>> import trialfuse as tf
    >>> sim = tf.simulate("sepsis", observational_rows=2000, trial_rows=300)
    >>> tf.check(sim.observational, sim.trial, treatment="steroids", outcome="died").ok
    True
    """
    options, tables = narrowed(given, Options), (given.observational, given.trial)
    if given.trial is None and options.source is None and design_options(options):
        tables = None, given.observational
    extra: tuple[Finding, ...] = ()
    if options.covariates is None:
        options, extra = dataclasses.replace(options, covariates="all"), (_ALL_CHECKED,)
    found = inspect_all(*tables, options)
    return SourcesCheck(found, extra) if len(found.each) > 1 else Check(found.whole, extra)
