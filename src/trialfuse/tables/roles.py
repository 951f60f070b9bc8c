"""What the user says about the columns and the files. Light to import, for the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from trialfuse.outcomes.kinds import Kind

FamilyName = Literal[Kind, "table"]
ByTable = str | Mapping[str, str] | None  # for every table, or as in {"trial": ";"}


@dataclass(frozen=True, kw_only=True)
class OutcomeRoles:
    """The outcome"""

    outcome: str
    """The outcome column."""
    family: FamilyName | None = None
    """The kind of outcome. By default it is read from the column."""
    levels: Sequence[Any] | None = None
    """The outcome's levels from low to high; for a binary outcome the event is last."""
    exposure: str | None = None
    """The column with the time or size over which a count accrued. It makes the outcome a count."""
    event: str | None = None
    """The column that says how follow-up ended. It makes the outcome a time to an event."""
    censored: Sequence[Any] | str | int | None = None
    """The values of the event column that mean censoring. Default: 0, false or no."""
    cause: Sequence[Any] | str | int | None = None
    """The event of interest, where others compete with it. Several values count as one event."""
    horizon: float | None = None
    """The time by which risks are compared. Default: the median follow-up, or sooner."""
    entry: str | None = None
    """The column with the time at which a person came under observation."""

    @property
    def tabulated(self) -> bool:
        """Whether the model is tables of counts, in place of the outcome's regression."""
        return self.family == "table"


@dataclass(frozen=True, kw_only=True)
class DesignRoles:
    """The treatment and the design"""

    treatment: str | None = None
    """The treatment column."""
    control: Any = None
    """The reference arm."""
    weights: str | None = None
    """A column of frequency weights."""
    id: str | None = None
    """The column that names a person. It may repeat only within one cluster, and is never saved."""
    strata: Sequence[str] = ()
    """The columns within which people were randomized, in any ratios."""
    probability: str | None = None
    """A column with each person's known chance of the arm that they were given."""
    cluster: str | None = None
    """The unit that was randomized, or a person with several rows."""
    sampling_weights: str | None = None
    """A column with the number of people that each row represents."""
    received: str | None = None
    """The treatment that was taken, where `treatment` is the one assigned."""
    source: str | None = None
    """In one stacked table, the column that tells the trial's rows from the others."""
    trial_value: Any = None
    """The value of the source column in the trial's rows."""


@dataclass(frozen=True, kw_only=True)
class CovariateRoles:
    """The covariates"""

    covariates: Sequence[str] | str | None = None
    """Columns measured before treatment; "all" states that every other column was."""
    exclude: Sequence[str] = ()
    """Columns left out of "all"."""
    always: Sequence[str] = ()
    """Covariates kept in every subset."""
    factors: Sequence[str] = ()
    """Covariates whose values are categories, even if they look like numbers or dates."""
    numeric: Sequence[str] = ()
    """Covariates whose values are numbers, even if they carry labels."""
    trusted: Sequence[str] = ()
    """Columns to accept even if they look like ids, clusters, copies or results of treatment."""


@dataclass(frozen=True, kw_only=True)
class Recoding:
    """Renaming and recoding"""

    rename: Mapping[str, str] = field(default_factory=dict)
    """Old column name to new."""
    recode: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    """For each column, old value to new. trial.NAME or observational.NAME means one table's."""
    missing: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """For each column, the codes that mean a missing value."""


@dataclass(frozen=True, kw_only=True)
class FileReading:
    """Reading files"""

    separator: ByTable = None
    """The character between the cells of a text file. By default it is read from the header."""
    decimal: ByTable = None
    """The decimal mark of numbers in text, "." or ",". By default it is read from the numbers."""
    encoding: ByTable = None
    """The encoding of a text, SPSS, Stata or SAS file, such as cp1252."""
    sheet: ByTable = None
    """The sheet of a workbook. By default it is the one that holds the named columns."""
    trial_sheet: str | None = None
    """The trial's sheet, if it differs from the observational table's."""
    catalog: ByTable = None
    """A SAS catalog of value labels (.sas7bcat)."""
    date_format: ByTable = None
    """How dates are written, such as %d/%m/%Y. Needed only if day and month could be swapped."""
    memory: float = 2.0
    """Gigabytes. A Parquet table that would need more is read in parts, with the same answer."""


@dataclass(frozen=True, kw_only=True)
class Roles(FileReading, Recoding, CovariateRoles, DesignRoles, OutcomeRoles):
    """All that loading the tables needs. Fields are listed from the last record to the first."""
