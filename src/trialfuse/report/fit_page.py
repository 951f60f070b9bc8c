"""The report of a fit, section by section."""

from collections.abc import Sequence
from dataclasses import replace

from trialfuse import __version__
from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.analyses.summaries import Summaries, Unavailable
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.disclosure import FEWEST_PEOPLE
from trialfuse.report import agreement_plots, answer, effect_plots, page_tables, validation_plots
from trialfuse.report.benefit_text import (
    doubtful_modifiers,
    follows_take_up,
    trial_check,
    who_sentences,
)
from trialfuse.report.bias_text import bias_paragraphs, bound_paragraphs, dropout_paragraphs
from trialfuse.report.covariate_plots import curve_panels, inclusion_panel
from trialfuse.report.drawing import Panel
from trialfuse.report.finding_text import reworded
from trialfuse.report.fit_text import (
    HYPOTHESIS_MEANINGS,
    adjustment_sentence,
    boundary_test,
    estimator_key,
    findimb_sentence,
    hypothesis_totals,
    warning_sentences,
)
from trialfuse.report.html import Beside, Block, Folded, Grid, Items, Page, Section, Text
from trialfuse.report.labels import for_readers, labels_of
from trialfuse.report.methods import methods, settings
from trialfuse.report.participants import participant_blocks
from trialfuse.report.policy_plots import policy_blocks
from trialfuse.report.source_text import source_counts
from trialfuse.report.survival_plots import survival_blocks, survival_panels
from trialfuse.report.text import (
    boundary_sentence,
    count_sentence,
    finding_sentences,
    readable_data,
    search_sentence,
)
from trialfuse.report.validation_text import borrowing_gain, validation_paragraphs
from trialfuse.report.verdict_text import limit_sentences, verdict_sentences
from trialfuse.report.wording import ESTIMATOR_TITLES, model_name
from trialfuse.results.fit import FitRecord

_MOST_ARMS = 6  # with plots of their own for people, subgroups and sensitivity
_MOST_FORESTS = 12  # each takes a tenth of a second to draw


def _illustrated(panels: Sequence[Panel], words: Sequence[Text]) -> list[Block]:
    """One plot stands beside its words, and several beneath them."""
    return [Beside([*panels, [*words]])] if len(panels) == 1 else [*words, Beside(panels)]


def answer_blocks(
    record: FitRecord, modifiers: Sequence[Curve], checked: ValidationRecord | None = None
) -> list[Block]:
    """The answer in plain words beside its forest plot."""
    lead = [Text(text, "lead") for text in answer.effect_paragraphs(record)]
    shared = replace(record, description=record.description.anonymous())
    lead += [Text(text, "warning") for text in warning_sentences(shared)]
    words = [
        Text(t) for t in (who_sentences(record, modifiers), *answer.context_paragraphs(record))
    ]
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


def _covariates(found: Summaries) -> list[Block]:
    record, boundary = found.record, found.record.boundary
    blocks: list[Block] = [Text(boundary_sentence(boundary, record.description))]
    if len(boundary.terms):
        roles = page_tables.terms_grid(boundary)
        chances = Beside([inclusion_panel(boundary, record.description), roles])
        note = "The answer names a modifier only if its size is also clearly not zero"
        if boundary.relative_modifiers:
            note += (
                f", both in the {record.description.schema.outcome.link_effect} and as a difference"
            )
        unnamed = doubtful_modifiers(record) or boundary.relative_modifiers
        blocks += [chances, Text(f"{note}." * bool(unnamed), "note")]
    if found.curves:
        part = len(found.curves) < len(boundary.covariates)
        curves: list[Block] = [
            Text(
                f"The {model_name(record)}'s prediction as one covariate varies and the"
                " trial's people keep their others. A covariate that predicts the outcome need not"
                " cause it." + f" The {len(found.curves)} most influential are shown." * part
            ),
            Beside(curve_panels(record, found.curves)),
        ]
        blocks.append(Folded("The outcome along each of them", curves))
    return blocks


def _agreement(found: Summaries, source: str = "") -> list[Block]:
    record = found.record
    if record.description.alone or found.sources:
        return []
    verdict = [Text(verdict_sentences(record, source)), Text(limit_sentences(record))]
    meanings = [
        f"{name.capitalize()}: {HYPOTHESIS_MEANINGS[name]}."
        for name in hypothesis_totals(record).index
        if name in HYPOTHESIS_MEANINGS
    ]
    weighing = Text(agreement_plots.weighing_sentences(record))
    published = [
        Text(adjustment_sentence(boundary_test(found.adjustment_sets))),
        Text(findimb_sentence(found.findimb)),
    ]
    sets = page_tables.adjustment_grid(found.adjustment_sets, record.boundary.covariates)
    degrees = Beside(
        [agreement_plots.hypothesis_panel(record), [weighing, Items(meanings, "note")]]
    )
    return [
        Beside([agreement_plots.bias_panel(record), [*verdict]]),
        Text(agreement_plots.overlap_sentence(record.populations)),
        Folded(
            "Are they the same kind of people?", [Beside(agreement_plots.overlap_panels(record))]
        ),
        Folded("Degrees of bias", [page_tables.bias_grid(record), degrees]),
        Folded("The published tests", [Beside([sets, [*published]])]),
    ]


def _lookup(found: Summaries) -> list[Block]:
    if found.kinds is None:
        return []
    record = found.record
    link_note = record.description.schema.outcome.link_note * (not record.options.tabulated)
    note = (
        f"These are the {model_name(record)}'s averages for the trial's people of each kind,"
        " not what will happen to anyone. A kind is left out if the trial has under"
        f" {FEWEST_PEOPLE} such people."
    )
    if not (record.boundary.on_link or record.options.tabulated):
        effect = "one effect" + " of taking the treatment" * follows_take_up(record)
        note += (
            f" As no modifier was found, the model carries {effect} over to every kind. That"
            " sameness is the model's, so these intervals do not show that each kind is affected."
        )
    note += f" {link_note}." * bool(link_note)
    return [
        Text("Look up a kind of person", "heading"),
        page_tables.kinds_lookup(record, found.kinds),
        Text(note, "note"),
    ]


def _subgroups(found: Summaries) -> list[Block]:
    """Each group has one interval on the page: the trial's own, unless the look-up gives it."""
    looked_up = [each.covariate for each in found.kinds.splits] if found.kinds else []
    splits = [each for each in found.subgroups if [each.covariate] != looked_up]
    if not splits:
        return []
    anchored = [replace(s, effects=s.effects[s.effects["estimator"] == "anchored"]) for s in splits]
    return [
        Text("Subgroups in the trial", "heading"),
        Text(
            "These rest on randomization alone, so they test the model's pattern. The groups were"
            " not specified in advance and their intervals are not adjusted for their number, so"
            " read a difference between them as a question for the next trial."
        ),
        Beside(effect_plots.subgroup_panels(found.record, anchored, _MOST_ARMS)),
    ]


def _benefit(found: Summaries) -> list[Block]:
    record, modifiers = found.record, found.record.boundary.modifiers
    who = f"{who_sentences(record, found.modifiers)} {trial_check(modifiers, found.tests)}"
    blocks: list[Block] = [Text(who.strip(), "lead")]
    if modifiers:
        caution = "These modifiers were not specified in advance."
        if any(each.verdict.leading.against is not None for each in record.by_source.values()):
            caution += " They draw on observational data, where confounding can imitate one."
        along = [c for c in found.modifiers if c.continuous and c.covariate in modifiers]
        blocks += [Text(caution), Beside(curve_panels(record, along, change=True))]
    if modifiers or record.options.tabulated:  # otherwise the spread is only the model's form
        benefits = found.benefits[:_MOST_ARMS]
        words = [Text(effect_plots.benefit_sentence(record, benefit)) for benefit in benefits]
        spread = _illustrated(effect_plots.benefit_panels(record, benefits), words)
        blocks.append(Folded("How the estimated effect varies between people", spread))
    return [*blocks, *_lookup(found), *_subgroups(found)]


def _validation(found: Summaries) -> list[Block]:
    record, checked = found.record, found.validation
    blocks: list[Block] = [Text("Cross-validation on the trial", "heading")]
    if isinstance(checked, Unavailable):
        reason = reworded(checked.reason, labels_of(record.description))
        blocks.append(Text(f"This report has no cross-validation. {reason}"))
    else:
        paragraphs = validation_paragraphs(record, checked)
        paragraphs = paragraphs[: 2 if found.policies or checked.policies is None else None]
        plotted = paragraphs[1:] if record.description.alone else paragraphs  # no rival, no plot
        panels = zip(validation_plots.validation_panels(record, checked), plotted, strict=False)
        plots = [replace(panel, description=text) for panel, text in panels]
        details = Beside([plots[0], page_tables.loss_grid(checked), *plots[1:]])
        blocks += [*map(Text, paragraphs), Folded("The cross-validation in figures", [details])]
    if lost := dropout_paragraphs(record, found.dropout):
        blocks += [Text("What if the missing people fared otherwise?", "heading"), *map(Text, lost)]
    return blocks if record.description.alone or found.sources else blocks + _sensitivity(found)


def _sensitivity(found: Summaries) -> list[Block]:
    record = found.record
    words = [Text(text) for text in bias_paragraphs(record, found.sensitivity)]
    plots = validation_plots.bias_panels(record, found.sensitivity)[:_MOST_ARMS]
    known = Folded("What if the bias were known?", _illustrated(plots, words))
    words = [Text(text) for text in bound_paragraphs(record, found.sensitivity)[:_MOST_ARMS]]
    if not words:
        return [known]
    plots = validation_plots.bound_panels(record, found.sensitivity)[:_MOST_ARMS]
    return [Text("What if the bias were bounded?", "heading"), *_illustrated(plots, words), known]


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
    """The one section that names options, and columns as the data do."""
    grids = page_tables.diagnostics_grid(record.boundary), page_tables.models_grid(record.boundary)
    stated = Grid(
        "The options of this analysis", ["Option", "Value"], settings(record), numeric=False
    )
    findings = finding_sentences(record.description.anonymous())
    return [
        *[Folded("The data checks, with their mends", [Items(findings)])] * bool(findings),
        Folded("Numerical diagnostics", [Text(search_sentence(record.boundary)), Beside(grids)]),
        Folded("Settings", [stated]),
    ]


def _methods(record: FitRecord) -> list[Block]:
    paragraphs, references = methods(record)
    return [
        *map(Text, paragraphs),
        Folded("References", [Items(references, "note", numbered=True)]),
    ]


@for_readers
def fit_page(found: Summaries) -> Page:
    record, description = found.record, found.record.description
    schema = description.schema
    assert schema.treatment is not None
    levels = schema.outcome.shown_by_level
    who = "Who benefits" if record.options.better else "How the effect differs between people"
    checked = None if isinstance(found.validation, Unavailable) else found.validation
    numbers = page_tables.effect_blocks(record, found.arms)
    tests = page_tables.joint_test_blocks(record, found.tests)
    sections = [
        Section("answer", "The answer", answer_blocks(record, found.modifiers, checked)),
        Section("participants", "Who took part", participant_blocks(found)),
        Section("effects", "The effect in numbers", [*numbers, *tests]),
        Section(
            "levels",
            "Outcome levels by arm",
            [Beside(effect_plots.level_panels(record))] if levels else [],
        ),
        Section("follow-up", "Events over time", survival_blocks(record, found.follow_up)),
        Section("benefit", who, _benefit(found)),
        Section("policy", "Whom to treat", policy_blocks(record, found.shown_policies)),
        Section("covariates", "Which covariates matter", _covariates(found)),
        Section("agreement", "The observational table against the trial", _agreement(found)),
        *(
            Section(
                f"source-{place}", f"The source “{name}” against the trial", _source(name, each)
            )
            for place, (name, each) in enumerate(found.sources.items(), start=1)
        ),
        Section("validation", "Validation and sensitivity", _validation(found)),
        Section(
            "data",
            "Data checks and row counts",
            [Items(readable_data(description, source_counts(record)))],
        ),
        Section("methods", "Methods", _methods(record)),
        Section("diagnostics", "For the analyst", _diagnostics(record)),
    ]
    titles = {
        "trial": "Trial",
        "observational": "All sources" if record.sources else "Observational table",
    }
    rows = {key: count.used for key, count in description.counts.items()}
    rows["trial"] += sum(description.counts["trial"].without_outcome_by_arm)
    facts = [(title, f"{rows[key]:,} rows") for key, title in titles.items() if key in rows]
    facts.append(("Outcome", schema.outcome.kind.capitalize()))
    facts += [
        (f"Source {name}", each.fit.verdict.label.capitalize())
        for name, each in record.sources.items()
    ]
    if record.judged and not record.sources:
        facts.append(("Agreement of the two", record.judged.label.capitalize()))
    return Page(
        title=record.options.title
        or f"The effect of {schema.treatment.name} on {schema.outcome.title}",
        subtitle="A randomized trial"
        + " and observational data, analysed together" * (not description.alone),
        facts=facts,
        sections=[section for section in sections if section.blocks],
        footer=f"Written by trialfuse {__version__}. This page holds summaries, and no one's row.",
    )
