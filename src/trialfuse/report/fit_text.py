"""The printed form of a fit: the answer, then the tables."""

from collections.abc import Sequence

import pandas as pd

from trialfuse.analyses.cautions import NOT_PROPORTIONAL
from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.fusion.backend import IDENTIFIABLE, NOT_IDENTIFIABLE
from trialfuse.fusion.hypotheses import HYPOTHESES
from trialfuse.report.answer import context_paragraphs, effect_paragraphs
from trialfuse.report.benefit_text import who_sentences
from trialfuse.report.borrowing_text import fused_meaning
from trialfuse.report.effect_tables import arm_table, effect_table
from trialfuse.report.finding_text import readable_findings
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import chance, listing, page, paragraph, table
from trialfuse.report.source_text import source_counts, sources_table
from trialfuse.report.survival_text import medians_table
from trialfuse.report.text import data_section, inclusion_table, search_sentence
from trialfuse.report.wording import ESTIMATOR_TITLES, estimators_in, scale_note
from trialfuse.results.fit import FindImb, FitRecord

_MOST_WARNINGS = 3
_ESTIMATORS = {
    "anchored": "the trial's contrast, adjusted for what predicts the outcome (the headline)",
    "trial": "the trial's arms compared without adjustment",
    "observational": "the observational table alone, adjusted for its covariates",
}
HYPOTHESIS_MEANINGS = {
    "same parameters": "the tables agree in the effect and in everything else",
    "shifted baseline": "its people fare better or worse, but the effect is the same",
    "mild bias": "its effect is a little off",
    "strong bias": "its effect is far off",
    "free effect": "its effect says nothing, but the covariates act alike",
    "different setting": "even the covariates act somewhat differently",
    "unrelated": "only the trial counts",
    IDENTIFIABLE: "the observational table has no bias, given the boundary",
    NOT_IDENTIFIABLE: "only the trial counts",
}


def estimator_key(record: FitRecord) -> dict[str, str]:
    meanings = _ESTIMATORS | {"fused": fused_meaning(record)}
    if record.sources:
        meanings["observational"] = "the sources alone, less any that conflict while others do not"
    return {name: meanings[name] for name in estimators_in(record)}


def warning_sentences(record: FitRecord) -> list[str]:
    """What a reader must know before acting on the answer."""
    found = [
        text
        for each, text in readable_findings(record.description)
        if each.severity != "note" and each.code != NOT_PROPORTIONAL  # which the headline has said
    ]
    if len(found) > _MOST_WARNINGS:
        found[_MOST_WARNINGS:] = [f"The data checks give {len(found) - _MOST_WARNINGS:,} more."]
    if not record.boundary.diagnostics.converged:
        found.insert(
            0,
            "The search among the covariates did not converge, so the probabilities that they"
            " matter are rough. The headline does not rest on them.",
        )
    return [f"Warning: {message}" for message in found]


def _effects_table(record: FitRecord) -> str:
    title = f"Effects against the control over {record.population}"
    notes = [f"{ESTIMATOR_TITLES[name]}: {text}" for name, text in estimator_key(record).items()]
    notes += filter(None, [scale_note(record)])
    return "\n".join([table(title, effect_table(record)), *(paragraph(n, "  - ") for n in notes)])


def hypothesis_totals(record: FitRecord) -> pd.Series:
    """The probability of each hypothesis, from no bias to the most."""
    totals = record.hypotheses.groupby("hypothesis")["probability"].sum()
    order = {hypothesis.name: place for place, hypothesis in enumerate(HYPOTHESES)}
    return totals.loc[sorted(totals.index, key=lambda name: order.get(name, -1))]


def boundary_test(adjustment_sets: pd.DataFrame) -> pd.Series:
    """The row of the whole boundary, which is the largest set."""
    return adjustment_sets.loc[adjustment_sets["covariates"].map(len).idxmax()]


def adjustment_sentence(row: pd.Series) -> str:
    return (
        f"The published adjustment-set test (CFS) {'accepts' if row['accepted'] else 'rejects'} the"
        f" boundary as an adjustment set, with a log Bayes factor of {row['log_bayes_factor']:.1f}"
        + " (by Laplace's approximation, as sampling would take too long)"
        * bool(row.get("approximate"))
        + ". It often accepts confounded data, so it does not decide the answer above."
    )


def findimb_sentence(found: FindImb) -> str:
    return (
        f"FindIMB: the most probable interventional boundary is the treatment with"
        f" {listing(found.covariates) or 'no covariate'} (probability {chance(found.probability)})."
        f" The probability that it is also a causal boundary is {chance(found.probability_causal)}."
        " FindIMB can be all but sure of that for confounded data, so a high probability is no"
        " evidence against bias."
    )


@for_readers
def fit_text(
    record: FitRecord,
    modifiers: Sequence[Curve],
    arms: pd.DataFrame,
    test: pd.Series | None,
    findimb: FindImb | None,
) -> str:
    """Only a lone source has a `test`."""
    agreement = []
    if test is not None:
        weights = hypothesis_totals(record).map(chance).reset_index()
        agreement = [
            table("How the observational data relate to the trial, in all of the model", weights),
            paragraph(adjustment_sentence(test)),
        ]
    return page(
        [
            paragraph(record.options.title or ""),
            *map(paragraph, effect_paragraphs(record)),
            *map(paragraph, warning_sentences(record)),
            paragraph(who_sentences(record, modifiers)),
            *map(paragraph, context_paragraphs(record)),
            table(*arm_table(record, arms)),
            _effects_table(record),
            "" if record.medians is None else table(*medians_table(record)),
            sources_table(record),
            inclusion_table(record.boundary),
            *agreement,
            paragraph(findimb_sentence(findimb)) if findimb else "",
            paragraph(search_sentence(record.boundary)),
            data_section(record.description, source_counts(record)),
        ]
    )
