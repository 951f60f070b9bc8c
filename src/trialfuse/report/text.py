"""The printed form of a boundary and of a regression, and the parts that a fit shares."""

import math
from collections.abc import Sequence

import pandas as pd

from trialfuse.report.finding_text import readable_findings
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import chance, listing, number, page, paragraph, table
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description
from trialfuse.results.posterior import PosteriorRecord
from trialfuse.tables.findings import Finding
from trialfuse.tables.table import RowCount

_USUAL_ROWS, _MOST_ROWS = 25, 100


def outcome_sentence(description: Description) -> str:
    schema = description.schema
    tables = ", modelled by tables of counts" * schema.roles.tabulated
    return f"The outcome {schema.outcome.name} is {schema.outcome.description}{tables}."


def count_sentence(name: str, count: RowCount, description: Description) -> str:
    treatment = description.schema.treatment

    def by_arm(numbers: tuple[int, ...]) -> str:
        if treatment is None:
            return ""
        pairs = zip(treatment.levels, numbers, strict=True)
        return f" ({', '.join(f'{treatment.having(arm)}: {n:,}' for arm, n in pairs)})"

    parts = [f"{name}: {count.used:,} of {count.read:,} rows used{by_arm(count.used_by_arm)}"]
    if lost := sum(count.without_outcome_by_arm):
        parts.append(f"{lost:,} had no outcome{by_arm(count.without_outcome_by_arm)}")
    reasons = {
        "had no treatment": count.without_treatment,
        "had no weight": count.without_weight,
        "were in an arm that the trial lacks": count.in_arms_not_in_trial,
        "repeated rows of the trial": count.repeated_from_trial,
        "had gaps in covariates and were kept": count.with_gaps,
    }
    return "; ".join(parts + [f"{n:,} {reason}" for reason, n in reasons.items() if n]) + "."


def _count_sentences(description: Description, sources: Sequence[str]) -> list[str]:
    """The sentences on several `sources` stand for that on their sum."""
    lone = "trial" not in description.counts
    titles = {"observational": "Table" if lone else "Observational table", "trial": "Trial"}
    counts = {"trial": description.counts["trial"]} if sources else description.counts
    rows = (count_sentence(titles[key], n, description) for key, n in counts.items())
    return [outcome_sentence(description), *sources, *rows]


def _flagged(finding: Finding, text: str) -> str:
    return text if finding.severity == "note" else f"Warning: {text}"


def finding_sentences(description: Description) -> list[str]:
    """For the analyst: in the data's own names, and with the mends."""
    said = ("gaps", "no_weight")  # by the counts
    return [_flagged(each, each.message) for each in description.findings if each.code not in said]


def readable_data(description: Description, sources: Sequence[str] = ()) -> list[str]:
    findings = readable_findings(description.anonymous())
    return [*_count_sentences(description, sources), *(_flagged(*pair) for pair in findings)]


def data_sentences(description: Description, sources: Sequence[str] = ()) -> list[str]:
    return _count_sentences(description, sources) + finding_sentences(description)


def data_section(description: Description, sources: Sequence[str] = ()) -> str:
    return "\n".join(
        ["Data", *(paragraph(text, "  - ") for text in data_sentences(description, sources))]
    )


def _spread_sentences(spread: pd.DataFrame, description: Description) -> str:
    if spread.empty:
        return ""
    outcome, names = description.schema.outcome.name, listing(list(spread["covariate"]))
    if description.schema.has_cuts:
        text = f" The model lets the slope of {names} differ between the cuts of {outcome}."
    elif description.schema.outcome.is_censored:  # whose centre and spread do not part
        return f" The model lets the hazard ratio of {names} change with time."
    else:
        weighted = ", and rows are weighted accordingly" * (description.schema.outcome.range[0] < 0)
        text = f" The spread of {outcome} varies with {names}{weighted}."
    if only := list(spread.loc[spread["only"], "covariate"]):
        text += f" Only the spread of {outcome}, not its centre, depends on {listing(only)}."
    return text


def boundary_sentence(record: BoundaryRecord, description: Description) -> str:
    outcome, inclusion = description.schema.outcome.title, record.terms["inclusion"]
    if record.covariates:
        ranked = inclusion[list(record.covariates)].sort_values(ascending=False, kind="stable")
        text = f"The covariates that matter for {outcome}: {listing(list(ranked.index))}."
    else:
        text = f"No covariate was found to matter for {outcome}."
    lone = [c.name for c in description.schema.covariates if not c.in_observational]
    if added := [name for name in lone if inclusion[name] > 0.5 and name not in record.covariates]:
        text += f" The trial adds {listing(added)}, which the observational table lacks."
    named = {*record.covariates, *added, *record.modifiers, *record.spread["covariate"]}
    doubtful = [name for name, p in inclusion.items() if p > 0.3 and name not in named]
    if doubtful:
        text += f" The evidence on {listing(doubtful)} is unclear."
    pairs = record.pairs[record.pairs["probability"] > 0.5]
    if together := [f"{first} with {second}" for first, second, *_ in pairs.to_numpy()]:
        text += f" Some act together: {listing(together)}."
    text += _spread_sentences(record.spread, description)
    if record.modifiers and "trial" not in description.counts:  # a fit says who benefits
        effect = description.schema.outcome.link_effect
        scale = "" if effect == "effect" else f", as the {effect},"
        text += f" The effect of treatment{scale} appears to vary with {listing(record.modifiers)}."
    return text


def search_sentence(record: BoundaryRecord) -> str:
    found = record.diagnostics
    text = f"{found.scored:,} subsets were scored and {found.refitted:,} of them fitted in full."
    if not (found.converged or found.inclusion_error):
        text += " Warning: some of their evidences failed the sampler's own checks."
    if found.inclusion_error:
        state = "converged" if found.converged else "did NOT converge"
        text += (
            f" The stochastic search {state}: the standard error of an inclusion probability is"
            f" at most {found.inclusion_error:.3f}."
        )
    if found.approximate:
        text += " The evidences are Laplace's approximations, as sampling would take too long."
    if found.refined is not None:
        text += f" Curves and interactions were tried for the leading {found.refined} covariates."
    if found.shrunk:
        text += f" The many levels of {listing(found.shrunk)} were shrunk towards their mean."
    return text


def leading_terms(record: BoundaryRecord) -> tuple[str, pd.DataFrame]:
    """The likeliest covariates' probabilities, after the words that say if some are left out."""
    terms = record.terms.sort_values("inclusion", ascending=False, kind="stable")
    terms = terms.loc[:, terms.any() | (terms.columns == "inclusion")]
    shown = terms.head(min(max(_USUAL_ROWS, int((terms["inclusion"] > 0.2).sum())), _MOST_ROWS))
    which = f" (the leading {len(shown)} of {len(terms):,})" if len(shown) < len(terms) else ""
    return which, shown


def inclusion_table(record: BoundaryRecord) -> str:
    which, shown = leading_terms(record)
    title = f"Probability that each covariate matters{which}"
    return table(title, shown.map(chance).reset_index()) if len(shown) else ""


@for_readers
def boundary_text(record: BoundaryRecord, description: Description) -> str:
    leading = record.models.head(5)[["probability", "log_evidence", "covariates"]]
    return page(
        [
            paragraph(boundary_sentence(record, description)),
            inclusion_table(record),
            table("The most probable subsets", leading, probability=3, log_evidence=2),
            paragraph(search_sentence(record)),
            data_section(description),
        ]
    )


def posterior_title(description: Description) -> str:
    title = "Posterior, in the columns' own units, with 95% intervals"
    return "; ".join(filter(None, [title, description.schema.outcome.formula]))


def evidence_sentence(record: PosteriorRecord) -> str:
    evidence = record.evidence
    error = "" if math.isnan(evidence.error) else f" ± {evidence.error:.3f}"
    diagnostics = dict(evidence.diagnostics)
    failed = not diagnostics.pop("reliable", True)
    checks = "".join(f", {k.replace('_', ' ')} {number(v)}" for k, v in diagnostics.items())
    warning = " Warning: the sampler failed its own checks, so these figures may be wrong." * failed
    return f"Log evidence {evidence.log_value:,.3f}{error} ({evidence.engine}{checks}).{warning}"


def posterior_text(record: PosteriorRecord, description: Description) -> str:
    return page(
        [
            table(posterior_title(description), record.summary().reset_index()),
            paragraph(evidence_sentence(record)),
            data_section(description),
        ]
    )
