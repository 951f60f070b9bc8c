"""What only the fit can tell about the data, beside what their checks found."""

import numpy as np

from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.bends import effect_varies_by_cut
from trialfuse.inference.adjustable import lopsided_gaps
from trialfuse.inference.transport import UNREACHED
from trialfuse.prior_choice import NormalPrior
from trialfuse.tables.findings import Findings, catalogue

NOT_PROPORTIONAL = "not_proportional"

catalogue(
    {
        "lopsided_gaps": (
            "Gaps in {columns:list} differ between the trial's arms, so they may follow from the "
            "treatment. The anchored estimate does not adjust for these covariates."
        ),
        "not_proportional": (
            "The treatment does not move all levels of {column!r} in one way, so one odds ratio "
            "hides some of its effect: read the effect on each level. Predictions allow for it."
        ),
        "no_counterparts": (
            "Among those given {column!r} = {arm}, the observational table has nobody like"
            " {share:.0%} of the trial's people. For them its estimate and the verdict rest on the"
            " model's form, and the observational interval does not allow for that."
        ),
        "bound_contradicted": (
            "The trial contradicts the largest bias that was vouched for, {bound:g}, so do not rely"
            " on the fused interval. The anchored one still holds."
        ),
        "narrow_prior": (
            "The prior's scale, {scale:g}, is small beside the values of {column!r}, so it may "
            "cause a conflict by itself. Widen it, or leave out `prior`."
        ),
    }
)


def cautions(analysis: Analysis) -> Findings:
    findings, dataset, prior = Findings(), analysis.dataset, analysis.options.prior
    schema, outcome = dataset.schema, dataset.schema.outcome.name
    if names := [schema.covariates[i].name for i in lopsided_gaps(analysis.scores.people)]:
        findings.warn("lopsided_gaps", *names)
    if schema.has_cuts and effect_varies_by_cut(analysis.fusion.fused):
        findings.warn(NOT_PROPORTIONAL, outcome)
    if not dataset.alone:
        assert schema.treatment is not None
        if (shares := analysis.weighting.unreached).max() > UNREACHED:
            arm = schema.treatment.levels[shares.argmax()]
            findings.warn("no_counterparts", schema.treatment.name, arm=arm, share=shares.max())
        bound, comparisons = analysis.options.max_bias, analysis.verdict.comparisons
        if bound is not None and any(each.contradicts(bound) for each in comparisons):
            findings.warn("bound_contradicted", bound=bound)
    moments = dataset.outcome_moments
    size = max(abs(moments.centres[0]), moments.spreads[0])
    in_own_units = np.isinf(schema.outcome.range).all()  # of the coefficients
    if isinstance(prior, NormalPrior) and in_own_units and size > 3 * prior.scale:
        findings.warn("narrow_prior", outcome, scale=prior.scale)
    return findings
