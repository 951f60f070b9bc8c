"""What every result says about the data that it came from."""

from dataclasses import dataclass, replace

from trialfuse.tables.findings import Finding
from trialfuse.tables.table import Dataset, RowCount, Schema


@dataclass(frozen=True)
class Description:
    schema: Schema  # its `roles` hold all the options of the analysis
    counts: dict[str, RowCount]
    findings: tuple[Finding, ...]

    @staticmethod
    def of(dataset: Dataset) -> "Description":
        return Description(dataset.schema, dataset.counts, dataset.findings)

    def anonymous(self) -> "Description":
        """For saved models, reports and exports: no finding quotes anyone's own cells."""
        return replace(self, findings=tuple(finding.anonymous() for finding in self.findings))

    @property
    def alone(self) -> bool:
        """Whether there was a trial and no observational table."""
        return "observational" not in self.counts

    @property
    def family(self) -> str:
        return self.schema.roles.family or self.schema.outcome.kind

    def names(self, covariates: "list[int] | tuple[int, ...]") -> tuple[str, ...]:
        return tuple(self.schema.covariates[index].name for index in covariates)
