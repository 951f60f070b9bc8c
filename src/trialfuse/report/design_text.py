"""The trial's design, in plain words."""

from trialfuse.analyses.cautions import NOT_PROPORTIONAL
from trialfuse.report.finding_text import readable_findings
from trialfuse.report.layout import listing
from trialfuse.results.fit import FitRecord
from trialfuse.tables.spelling import counted


def allocation(record: FitRecord) -> str:
    """What follows "randomized". Empty for a simple trial."""
    schema = record.description.schema
    roles, allocating = schema.roles, record.description.names(schema.allocating)
    parts = [
        f"in clusters (by {roles.cluster})" * bool(roles.cluster),
        f"within strata of {listing(roles.strata)}" * bool(roles.strata),
        f"with the chances in {roles.probability}" * bool(roles.probability),
        f"with chances that depended on {listing(allocating)}" * bool(allocating),
    ]
    return " ".join(filter(None, parts))


def randomization(record: FitRecord) -> str:
    """What follows "It rests on"."""
    return f"their randomization {allocation(record)}".rstrip()


def design_sentences(record: FitRecord) -> list[str]:
    """What else the headline assumes, and whom it describes."""
    roles, lost = record.description.schema.roles, record.description.counts["trial"]
    sentences = []
    if count := sum(lost.without_outcome_by_arm):
        sentences.append(
            f"The outcome is missing in {counted(count, 'row')}; those people are taken to have"
            " fared like others of their arm with the same covariates."
        )
    if record.description.schema.outcome.is_censored:
        sentences.append(
            "Those whose follow-up ended early are taken to have fared like others of their arm"
            " with the same covariates."
        )
    if roles.received:
        sentences.append("It is the effect of being assigned the treatment, taken or not.")
    findings = readable_findings(record.description)
    return sentences + [text for each, text in findings if each.code == NOT_PROPORTIONAL]
