"""From an analysis of the tables to the record of a fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trialfuse.analyses.boundary import name_tuples, with_bends
from trialfuse.analyses.cautions import cautions
from trialfuse.analyses.survival_curves import describe_medians
from trialfuse.checks.populations import Populations, compare_populations
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.averages import average_draws
from trialfuse.fusion.backend import IDENTIFIABLE, AdjustmentTest, HypothesisPosterior
from trialfuse.fusion.effects import people_bought, width_ratio
from trialfuse.fusion.modifiers import modifiers
from trialfuse.fusion.prediction import Predictor
from trialfuse.fusion.predictive import Draws
from trialfuse.outcomes.bent import bends_of
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.description import Description
from trialfuse.results.fit import FindImb, FitRecord
from trialfuse.results.thresholds import check_scales
from trialfuse.tables.table import Schema

_DRAWS = 250


def hypotheses_frame(schema: Schema, over_hypotheses: HypothesisPosterior) -> pd.DataFrame:
    totals: dict[tuple[tuple[str, ...], str], float] = {}
    pairs = zip(
        name_tuples(schema, over_hypotheses.covariates), over_hypotheses.hypotheses, strict=True
    )
    for pair, probability in zip(pairs, over_hypotheses.probabilities.tolist(), strict=True):
        totals[pair] = totals.get(pair, 0.0) + probability
    rows = sorted(((*pair, total) for pair, total in totals.items()), key=lambda row: -row[2])
    return pd.DataFrame(rows, columns=["covariates", "hypothesis", "probability"])


def adjustment_frame(schema: Schema, test: AdjustmentTest) -> pd.DataFrame:
    order = np.argsort(-test.log_bayes_factors, kind="stable")
    factors = test.log_bayes_factors[order]
    subsets = name_tuples(schema, test.covariates[order])
    frame = pd.DataFrame(
        {"covariates": subsets, "log_bayes_factor": factors, "accepted": factors > 0}
    )
    if test.approximate is not None and test.approximate.any():
        frame["approximate"] = test.approximate[order]
    return frame


def describe_findimb(schema: Schema, over_hypotheses: HypothesisPosterior) -> FindImb:
    frame = hypotheses_frame(schema, over_hypotheses)
    totals: dict[tuple[str, ...], float] = {}
    for covariates, _, probability in frame.itertuples(index=False):
        totals[covariates] = totals.get(covariates, 0.0) + probability
    best = max(totals, key=lambda covariates: totals[covariates])
    whole, _, identifiable = frame[frame["hypothesis"] == IDENTIFIABLE].iloc[0]
    causal = float(identifiable) if best == whole else 0.0
    return FindImb(best, totals[best], causal, float(identifiable), frame)


def _with_trial_only(
    boundary: BoundaryRecord, schema: Schema, found: HypothesisPosterior
) -> BoundaryRecord:
    """Only the fused posterior can speak for covariates that the observational table lacks."""
    lone = np.array([not column.in_observational for column in schema.covariates], dtype=bool)
    terms, chances = boundary.terms.copy(), np.minimum(found.probabilities @ found.covariates, 1.0)
    terms["inclusion"] = np.where(lone, chances, terms["inclusion"])
    return replace(boundary, terms=terms)


def _with_modifiers(boundary: BoundaryRecord, analysis: Analysis) -> BoundaryRecord:
    """From both tables, as are the bends. Tables of counts single out none."""
    if not isinstance(fused := analysis.fusion.fused, Draws):
        return boundary
    boundary = with_bends(boundary, bends_of(fused.family))
    chances, named, both = modifiers(analysis, fused)
    terms = boundary.terms.assign(modifies_effect=chances)
    # What only the trial shows to modify the effect matters too.
    terms["inclusion"] = terms["inclusion"].where(~named, np.maximum(terms["inclusion"], chances))
    kept, relative = (tuple(terms.index[each]) for each in (both, named & ~both))
    return replace(boundary, terms=terms, modifiers=kept, relative_modifiers=relative)


def _predictor(analysis: Analysis, boundary: BoundaryRecord) -> Predictor:
    """A time's difference, if equal at the horizon, cannot be so at all other times."""
    predictor, schema = analysis.predictor, analysis.dataset.schema
    if boundary.modifiers or not boundary.relative_modifiers or schema.outcome.is_censored:
        return predictor
    posterior, discrete = predictor.fused.thinned(_DRAWS), bool(schema.outcome.levels)
    averages = average_draws(posterior, analysis.scores.people, schema.arm_count, discrete)
    return replace(predictor, averages=averages)


def describe_effects(
    analysis: Analysis, description: Description, boundary: BoundaryRecord, hypotheses: pd.DataFrame
) -> FitRecord:
    """The record, with no comparison of the tables' people."""
    outcome, estimators = description.schema.outcome, analysis.estimators
    people = description.counts["trial"].people or analysis.dataset.randomized.weights.sum()
    effects = estimators.effects(outcome.measures(analysis.options.better))
    ratio = width_ratio(effects, outcome, analysis.options.max_bias is not None)
    lenders = float(analysis.dataset.outcome_moments.totals[0])
    return FitRecord(
        description=description,
        populations=Populations(),
        options=analysis.options,
        boundary=boundary,
        effects=effects,
        arm_means=estimators.arm_means(),
        population=f"the {people:,.0f} people in the trial",
        judged=None if description.alone else analysis.verdict,
        hypotheses=hypotheses,
        borrowed=min(people_bought(ratio, float(people)), lenders),
        predictor=analysis.predictor,
        medians=describe_medians(analysis),
    )


def describe_fit(
    analysis: Analysis, description: Description, boundary: BoundaryRecord
) -> FitRecord:
    schema, over_hypotheses = description.schema, analysis.fusion.over_hypotheses
    check_scales(analysis.options, schema.outcome)
    populations = Populations() if description.alone else compare_populations(analysis.dataset)
    findings = (*description.findings, *populations.findings, *cautions(analysis))
    record = describe_effects(
        analysis,
        replace(description, findings=findings),
        _with_modifiers(_with_trial_only(boundary, schema, over_hypotheses), analysis),
        hypotheses_frame(schema, over_hypotheses),
    )
    return replace(record, populations=populations, predictor=_predictor(analysis, record.boundary))
