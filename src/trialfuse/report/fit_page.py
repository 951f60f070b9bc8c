"""The report of a fit, section by section."""

from collections.abc import Sequence
from dataclasses import replace

from trialfuse import __version__
from trialfuse.analyses.subgroups.benefit import SMALLEST_GROUP
from trialfuse.analyses.summaries import Summaries, Unavailable
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.report import agreement_plots, answer, effect_plots, page_tables, validation_plots
from trialfuse.report.bias_text import bias_paragraphs, bound_paragraphs, dropout_paragraphs
from trialfuse.report.covariate_plots import curve_panels, inclusion_panel
from trialfuse.report.drawing import Panel
from trialfuse.report.fit_text import (
    HYPOTHESIS_MEANINGS,
    adjustment_sentence,
    boundary_test,
    estimator_key,
    findimb_sentence,
    hypothesis_totals,
    warning_sentences,
)
from trialfuse.report.html import Beside, Block, Grid, Items, Page, Section, Text
from trialfuse.report.labels import for_readers
from trialfuse.report.methods import methods, settings
from trialfuse.report.policy_plots import policy_blocks
from trialfuse.report.source_text import source_counts
from trialfuse.report.survival_plots import survival_blocks, survival_panels
from trialfuse.report.text import boundary_sentence, count_sentence, data_sentences, search_sentence
from trialfuse.report.validation_text import borrowing_gain, validation_paragraphs
from trialfuse.report.wording import ESTIMATOR_TITLES
from trialfuse.results.fit import FitRecord

_MOST_ARMS = 6  # with plots of their own for people, subgroups and sensitivity
_MOST_FORESTS = 12  # each takes a tenth of a second to draw


def _illustrated(panels: Sequence[Panel], words: Sequence[Text]) -> list[Block]:
    """One plot stands beside its words, and several beneath them."""
    return [Beside([*panels, [*words]])] if len(panels) == 1 else [*words, Beside(panels)]


def answer_blocks(record: FitRecord, checked: ValidationRecord | None = None) -> list[Block]:
    """The answer in plain words beside its forest plot."""
    lead = [Text(text, "lead") for text in answer.effect_paragraphs(record)]
    shared = replace(record, description=record.description.anonymous())
    lead += [Text(text, "warning") for text in warning_sentences(shared)]
    words = [Text(text) for text in answer.context_paragraphs(record)]
    if checked and (gain := borrowing_gain(checked)):
        words.append(Text(f"Predictions were cross-validated on the trial. {gain}"))
    forests = effect_plots.effect_panels(record)
    if len(forests) > _MOST_FORESTS:
        note = f"The first {_MOST_FORESTS} arms are plotted. The next section lists them all."
        forests, words = forests[:_MOST_FORESTS], [Text(note, "note"), *words]
    meanings = estimator_key(record).items()
    key = Items([f"{ESTIMATOR_TITLES[name]}: {text}." for name, text in meanings], "note")
    if len(forests) == 1:
        return [*lead, Beside([[*forests, key], [*words]])]
    return [*lead, Beside([*forests, key]), *words]


def _modifiers(found: Summaries) -> list[Block]:
    record = found.record
    if record.options.tabulated:
        return [
            Text("Tables of counts give every cell its own effect, and single out no modifier.")
        ]
    if not record.options.interactions:
        return [Text("Modifiers were not sought.")]
    if not found.modifiers:
        return [Text("No covariate was found to modify the effect. A weak one can go unseen.")]
    caution = "The two tables suggest these modifiers, and confounding can imitate one."
    if all(each.verdict.leading.against is None for each in record.by_source.values()):
        caution = "The trial suggests these modifiers, which were not specified in advance."
    return [
        Text(f"{caution} The plots show the {answer.model_name(record)}'s effect."),
        Beside(curve_panels(record, found.modifiers, change=True)),
    ]


def _covariates(found: Summaries) -> list[Block]:
    record, boundary = found.record, found.record.boundary
    blocks: list[Block] = [Text(boundary_sentence(boundary, record.description))]
    if len(boundary.terms):
        roles = page_tables.terms_grid(boundary)
        blocks.append(Beside([inclusion_panel(boundary, record.description), roles]))
    if found.curves:
        part = len(found.curves) < len(boundary.covariates)
        blocks += [
            Text("How they matter", "heading"),
            Text(
                f"The {answer.model_name(record)}'s prediction as one covariate varies and the"
                " trial's people keep their others. A covariate that predicts the outcome need not"
                " cause it." + f" The {len(found.curves)} most influential are shown." * part
            ),
            Beside(curve_panels(record, found.curves)),
        ]
    return [*blocks, Text("Effect modifiers", "heading"), *_modifiers(found)]


def _agreement(found: Summaries, source: str = "") -> list[Block]:
    record = found.record
    if record.description.alone or found.sources:
        return []
    verdict = [Text(answer.verdict_sentences(record, source)), Text(answer.limit_sentences(record))]
    meanings = [
        f"{name.capitalize()}: {HYPOTHESIS_MEANINGS[name]}."
        for name in hypothesis_totals(record).index
        if name in HYPOTHESIS_MEANINGS
    ]
    weighing = Text(agreement_plots.weighing_sentences(record))
    return [
        Beside([agreement_plots.bias_panel(record), [*verdict]]),
        page_tables.bias_grid(record),
        Text("Degrees of bias", "heading"),
        Beside([agreement_plots.hypothesis_panel(record), [weighing, Items(meanings, "note")]]),
        Text("The published tests", "heading"),
        Beside(
            [
                page_tables.adjustment_grid(found.adjustment_sets, record.boundary.covariates),
                [
                    Text(adjustment_sentence(boundary_test(found.adjustment_sets))),
                    Text(findimb_sentence(found.findimb)),
                ],
            ]
        ),
        Text("Are they the same kind of people?", "heading"),
        Text(agreement_plots.overlap_sentence(record.populations)),
        Beside(agreement_plots.overlap_panels(record)),
    ]


def _benefit(found: Summaries) -> list[Block]:
    record, benefits = found.record, found.benefits[:_MOST_ARMS]
    link_note = record.description.schema.outcome.link_note
    caution = Text(
        "These are averages for people with the same covariates, not what will happen to anyone."
        + f" {link_note}, so effects differ between people even without a modifier."
        * bool(link_note and not record.options.tabulated)
        + f" Only the first {_MOST_ARMS} arms are shown here."
        * (len(benefits) < len(found.benefits)),
        "note",
    )
    words = [Text(effect_plots.benefit_sentence(record, benefit)) for benefit in benefits]
    panels = effect_plots.benefit_panels(record, benefits)
    blocks = [*_illustrated(panels, [*words, caution]), Text("Subgroups", "heading")]
    if not found.subgroups:
        return [*blocks, Text(f"No split of the trial gave two groups of {SMALLEST_GROUP} people.")]
    return [
        *blocks,
        Text(
            "The anchored estimate tests the model's pattern against randomization. These groups"
            " were not specified in advance and their intervals are not adjusted for their number,"
            " so read a difference between them as a question for the next trial."
        ),
        Beside(effect_plots.subgroup_panels(record, found.subgroups, _MOST_ARMS)),
    ]


def _validation(found: Summaries) -> list[Block]:
    record, checked = found.record, found.validation
    blocks: list[Block] = [Text("Cross-validation on the trial", "heading")]
    if isinstance(checked, Unavailable):
        blocks.append(Text(f"This report has no cross-validation. {checked.reason}"))
    else:
        paragraphs = validation_paragraphs(record, checked)[: 2 if found.policies else None]
        plotted = paragraphs[1:] if record.description.alone else paragraphs  # no rival, no plot
        panels = zip(validation_plots.validation_panels(record, checked), plotted, strict=False)
        plots = [replace(panel, description=text) for panel, text in panels]
        blocks += [
            *map(Text, paragraphs),
            Beside([plots[0], page_tables.loss_grid(checked), *plots[1:]]),
        ]
    if lost := dropout_paragraphs(record, found.dropout):
        blocks += [Text("What if the missing people fared otherwise?", "heading"), *map(Text, lost)]
    return blocks if record.description.alone or found.sources else blocks + _sensitivity(found)


def _sensitivity(found: Summaries) -> list[Block]:
    record = found.record
    words = [Text(text) for text in bias_paragraphs(record, found.sensitivity)]
    plots = validation_plots.bias_panels(record, found.sensitivity)[:_MOST_ARMS]
    blocks = [Text("What if the bias were known?", "heading"), *_illustrated(plots, words)]
    if words := [Text(text) for text in bound_paragraphs(record, found.sensitivity)[:_MOST_ARMS]]:
        plots = validation_plots.bound_panels(record, found.sensitivity)[:_MOST_ARMS]
        blocks += [Text("What if the bias were bounded?", "heading"), *_illustrated(plots, words)]
    return blocks


def _source(name: str, found: Summaries) -> list[Block]:
    """What a report on this source alone would say of it."""
    record, description = found.record, found.record.description
    rows = count_sentence("Its rows", description.counts["observational"], description)
    curves = survival_panels(record, found.follow_up)[1:]  # the first is the trial's
    return [
        Text(f"{rows} {boundary_sentence(record.boundary, description)}"),
        *_agreement(found, name),
        *([Beside(curves)] if curves else []),
        *_sensitivity(found),
    ]


def _diagnostics(record: FitRecord) -> list[Block]:
    grids = page_tables.diagnostics_grid(record.boundary), page_tables.models_grid(record.boundary)
    return [Text(search_sentence(record.boundary)), Beside(grids)]


def _methods(record: FitRecord) -> list[Block]:
    paragraph, references = methods(record)
    stated = Grid("Settings", ["Option", "Value"], settings(record), numeric=False)
    return [Text(paragraph), Items(references, "note", numbered=True), stated]


@for_readers
def fit_page(found: Summaries) -> Page:
    record, description = found.record, found.record.description
    schema = description.schema
    assert schema.treatment is not None
    levels = schema.outcome.shown_by_level
    who = "Who benefits" if record.options.better else "How the effect differs between people"
    checked = None if isinstance(found.validation, Unavailable) else found.validation
    sections = [
        Section("answer", "The answer", answer_blocks(record, checked)),
        Section("effects", "The effect in numbers", page_tables.effect_blocks(record)),
        Section("follow-up", "Events over time", survival_blocks(record, found.follow_up)),
        Section("covariates", "Which covariates matter", _covariates(found)),
        Section("agreement", "The observational table against the trial", _agreement(found)),
        *(
            Section(f"source-{place}", f"The source {name} against the trial", _source(name, each))
            for place, (name, each) in enumerate(found.sources.items(), start=1)
        ),
        Section("benefit", who, _benefit(found)),
        Section("policy", "Whom to treat", policy_blocks(record, found.shown_policies)),
        Section(
            "levels",
            "Outcome levels by arm",
            [Beside(effect_plots.level_panels(record))] if levels else [],
        ),
        Section("validation", "Validation and sensitivity", _validation(found)),
        Section(
            "data",
            "Data checks and row counts",
            [Items(data_sentences(description.anonymous(), source_counts(record)))],
        ),
        Section("diagnostics", "Numerical diagnostics", _diagnostics(record)),
        Section("methods", "Methods", _methods(record)),
    ]
    titles = {
        "trial": "Trial",
        "observational": "All sources" if record.sources else "Observational table",
    }
    counts = description.counts
    facts = [
        (title, f"{counts[key].used:,} rows") for key, title in titles.items() if key in counts
    ]
    facts.append(("Outcome", schema.outcome.kind.capitalize()))
    facts += [
        (f"Source {name}", each.fit.verdict.label.capitalize())
        for name, each in record.sources.items()
    ]
    if record.judged and not record.sources:
        facts.append(("Agreement of the two", record.judged.label.capitalize()))
    return Page(
        title=record.options.title
        or f"The effect of {schema.treatment.name} on {schema.outcome.name}",
        facts=facts,
        sections=[section for section in sections if section.blocks],
        footer=f"Written by trialfuse {__version__}. This page holds summaries, and no one's row.",
    )
