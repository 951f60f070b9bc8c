"""The methods paragraph for a paper, with its references and the settings that it rests on."""

import dataclasses
from collections.abc import Callable, Mapping

from trialfuse.outcomes.outcome import NonNegative
from trialfuse.prior_choice import NormalPrior
from trialfuse.report.borrowing_text import assumption, is_format_1, rejected
from trialfuse.report.design_text import allocation
from trialfuse.report.layout import listing, number
from trialfuse.report.wording import amount, control_name, scale
from trialfuse.results.fit import FitRecord

Cite = Callable[..., str]

_MOST_NAMED = 40
_SOURCES = {
    "boundaries": "Triantafillou S, Jabbari F, Cooper GF. Causal and interventional Markov"
    " boundaries. Conference on Uncertainty in Artificial Intelligence, 2021.",
    "thesis": "Lelova K. Bayesian causal feature selection from observational and limited"
    " experimental data. MSc thesis, University of Crete, 2023.",
    "multiplicity": "Scott JG, Berger JO. Bayes and empirical-Bayes multiplicity adjustment in the"
    " variable-selection problem. Annals of Statistics 2010;38(5):2587–2619.",
    "adjustment": "Tsiatis AA, Davidian M, Zhang M, Lu X. Covariate adjustment for two-sample"
    " treatment comparisons in randomized clinical trials: a principled yet flexible approach."
    " Statistics in Medicine 2008;27(23):4658–4677.",
    "prognosis": "Schuler A, Walsh D, Hall D, Walsh J, Fisher C. Increasing the efficiency of"
    " randomized trial estimates via linear adjustment for a prognostic score. International"
    " Journal of Biostatistics 2022;18(2):329–356.",
    "censoring": "Robins JM, Rotnitzky A. Recovery of information and adjustment for dependent"
    " censoring using surrogate markers. In: AIDS Epidemiology. Birkhäuser, 1992:297–331.",
    "log-rank": "Ye T, Shao J, Yi Y. Covariate-adjusted log-rank test: guaranteed efficiency gain"
    " and universal applicability. Biometrika 2024;111(2):691–705.",
    "score": "Miettinen O, Nurminen M. Comparative analysis of two rates. Statistics in Medicine"
    " 1985;4(2):213–226.",
    "recovery": "Zou GY, Donner A. Construction of confidence limits about effect measures: a"
    " general approach. Statistics in Medicine 2008;27(10):1693–1702.",
}
_FUSIONS = {
    "adaptive": "averaged over hypotheses about the observational data's bias, from none to"
    " unrelated parameters, each weighted by its prior probability and by the trial's evidence",
    "anchored": "borrowed from the observational data only what predicts the outcome",
    "pooled": "pooled the two tables, assuming no bias",
    "none": "used the trial alone",
    "findimb": "averaged over the hypotheses of FindIMB, in which the observational data are"
    " either unbiased or ignored",
}


def _model_sentence(record: FitRecord) -> str:
    options, outcome = record.options, record.description.schema.outcome
    text = f"For predictions, {outcome.name} was modelled by"
    if options.tabulated:
        return f"{text} Dirichlet-multinomial tables."
    text += f" Bayesian {outcome.model_name}"
    if isinstance(options.prior, NormalPrior):
        text += f", with normal priors of standard deviation {options.prior.scale:g}."
    else:
        text += ", with a heavy-tailed prior on the standardized slopes whose scale was learned."
    flexible = options.interactions and not isinstance(options.prior, NormalPrior)
    extras = ["smooth terms"] * options.splines + ["treatment interactions"] * options.interactions
    if flexible:
        extras += ["steps", "squares"] * options.splines + ["products of two covariates"]
    text += f" The candidates included {listing(extras)}." if extras else ""
    if flexible:
        learner = (
            type(options.learner).__name__ if options.learner is not None else "gradient boosting"
        )
        text += f" What they left was fitted by {learner}, where that lowered the held-out loss."
    bending, adaptive = (
        list(record.boundary.spread["covariate"]),
        not isinstance(options.prior, NormalPrior),
    )
    if outcome.is_censored and extras and adaptive:
        text += " A gamma frailty let hazard ratios fade with time, if the evidence favoured one."
        if bending:
            text += f" The hazard ratio of {listing(bending)} differed between the pieces of time."
    elif isinstance(outcome, NonNegative) and adaptive:
        text += " A quasi-likelihood kept the predicted means free of the assumed distribution."
    elif bending:
        what = "each gap between cuts" if outcome.levels else "the residual standard deviation"
        text += f" The log of {what} depended on {listing(bending)}, as score tests called for."
    return text


def _fusion_sentences(record: FitRecord, fusion: str) -> list[str]:
    bound, outcome = record.options.max_bias, record.description.schema.outcome
    if assumption(record):
        sentences = [f"The secondary (fused) estimate {fusion}; its intervals are posterior ones."]
    else:
        sentences = [
            f"Predictions {fusion}.",
            "After the conflict, they took the effect from the trial alone."
            * (not record.sources and rejected(record)),
            "The secondary (fused) intervals inverted level-0.05 tests of the anchored estimate, in"
            " which the observational estimate only divided the error rate between the tails (Yu"
            " and Hoff 2018), so they hold under any bias."
            * (record.options.borrowing == "adaptive"),
        ]
    if bound is not None:
        sentences.append(
            "That of the overall difference instead averaged the two estimates, and allowed for a"
            f" bias of up to {number(bound * scale(record))}{outcome.unit} (Armstrong and Kolesár"
            " 2018)."
        )
    if not is_format_1(record):
        sentences.append(
            "The observational estimate was doubly robust, and weighted to the trial's participants"
            " (Dahabreh and others 2020)."
        )
    return sentences


def _comparison_sentences(record: FitRecord) -> list[str]:
    options = record.options
    trial_only = options.tabulated and options.borrowing == "anchored"
    fusion = _FUSIONS["none" if trial_only else options.borrowing]
    one_arm = record.verdict.leading.against is None
    several = len(record.verdict.comparisons) > 1
    excuses = options.margin is not None or is_format_1(record)
    return [
        *_fusion_sentences(record, fusion),
        "Each source was modelled and compared with the trial by itself, with its own bias. Their"
        " predictions were averaged by precision, and none took the effect from a source in"
        " conflict where borrowing was adaptive." * bool(record.sources),
        f"Bias was estimated as the observational minus the anchored"
        f" {'mean outcome of the one arm in both tables' if one_arm else 'effect'}. The tables were"
        f" called consistent if its 90% interval lay within"
        f" ±{amount(record, record.verdict.margin)},"
        f" in conflict if{' otherwise' * excuses} its 95% interval"
        f"{' (Bonferroni-adjusted)' * several} excluded zero"
        f"{' (which took precedence)' * (not excuses)}, and inconclusive if neither.",
    ]


def _design_sentences(record: FitRecord) -> list[str]:
    description = record.description
    schema, trial, roles = description.schema, description.counts["trial"], description.schema.roles
    beside = ""
    if not description.alone:
        beside = f" with observational data ({description.counts['observational'].used:,} rows)"
        beside += f" from {len(record.sources)} sources" * bool(record.sources)
    names = [column.name for column in schema.covariates]
    return [
        f"We analysed a randomized trial of {schema.arm_count} arms"
        f" ({trial.used + sum(trial.without_outcome_by_arm):,} rows){beside} in trialfuse"
        f" {record.version} (seed {record.options.seed}).",
        f"People were taken to be randomized {allocation(record) or 'individually'}.",
        f"Rows were weighted by the frequencies in {roles.weights}." * bool(roles.weights),
        f"Estimates used the sampling weights {roles.sampling_weights}."
        * bool(roles.sampling_weights),
        f"The candidate covariates were {listing(names, _MOST_NAMED)}."
        if names
        else "No covariate was used.",
    ]


def _interval_sentences(record: FitRecord, cite: Cite) -> list[str]:
    schema = record.description.schema
    of_risks = [measure.risk_of is not None for measure in schema.outcome.measures()]
    return [
        f"Its 95% intervals for risks were score intervals {cite('score')} at the effective sample"
        " size."
        if any(of_risks)
        else "",
        ""
        if all(of_risks)
        else f"Its {'other' if any(of_risks) else '95%'} intervals were robust t intervals. For"
        " means, a limit was moved out where skewness called for it, by combining the arms' score"
        f" limits {cite('recovery')}.",
        "Variances were cluster-robust (CR2), with Satterthwaite's degrees of freedom."
        * bool(schema.roles.cluster),
        "An arm was ruled out as the leading one if another beat it in a one-sided test at 5%,"
        " with Bonferroni's correction." * bool(record.leaders),
        f"The effect among compliers was that on the outcome over that on {schema.roles.received},"
        " with Anderson and Rubin's interval." * (record.compliers is not None),
    ]


def _primary_sentences(record: FitRecord, cite: Cite) -> list[str]:
    options, description = record.options, record.description
    borrows = options.borrowing != "none" and options.hypothesis_weights.get("unrelated") != 1
    lost = "Rows without an outcome were left out."
    if not is_format_1(record):
        lost = (
            "People without an outcome were kept, by weighting with each arm's estimated chance of"
            " having one, which assumes that outcomes were missing at random."
        )
    return [
        f"The primary (anchored) estimate compared each arm with {control_name(record)} as"
        f" assigned, by cross-fitted covariate adjustment {cite('adjustment')}"
        + (
            f" with a prognostic score from the observational data {cite('prognosis')}"
            if borrows
            else ""
        )
        + "; its validity rests on randomization and not on the outcome model.",
        lost * any(description.counts["trial"].without_outcome_by_arm),
        "Censoring was taken to be independent given the arm and the covariates, and was allowed"
        f" for by augmented inverse-probability weighting {cite('censoring')}. The hazard ratio was"
        f" marginal, from the covariate-adjusted log-rank score {cite('log-rank')}."
        if description.schema.outcome.is_censored
        else "",
        *_interval_sentences(record, cite),
    ]


def _prediction_sentences(record: FitRecord, cite: Cite) -> list[str]:
    return [
        _model_sentence(record),
        "Subsets of the covariates were weighted by their marginal likelihood, under a prior that"
        f" controls multiplicity {cite('multiplicity')}, as in methods for finding causal Markov"
        f" boundaries {cite('boundaries', 'thesis')}. The most probable subset held"
        f" {listing(record.boundary.covariates, _MOST_NAMED) or 'none'}.",
        "Rows with missing covariates were kept, and the likelihood was averaged over a joint model"
        " of the covariates, assuming that values were missing at random."
        * any(count.with_gaps for count in record.description.counts.values()),
    ]


def methods(record: FitRecord) -> tuple[list[str], list[str]]:
    """The paragraphs, and the references that their numbers point to."""
    cited: list[str] = []

    def cite(*keys: str) -> str:
        cited.extend(_SOURCES[key] for key in keys)
        return f"[{','.join(str(cited.index(_SOURCES[key]) + 1) for key in keys)}]"

    paragraphs = [
        _design_sentences(record) + _primary_sentences(record, cite),
        _prediction_sentences(record, cite),
        *([] if record.description.alone else [_comparison_sentences(record)]),
    ]
    return [" ".join(filter(None, sentences)) for sentences in paragraphs], cited


def _setting(value: object) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_setting(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return listing(value, 40) if len(value) > 40 else ", ".join(map(str, value))
    return str(value)


def settings(record: FitRecord) -> list[tuple[str, str]]:
    """The options that shape every analysis, and any other that was given."""
    options = record.options
    given = {f.name: getattr(options, f.name) for f in dataclasses.fields(options)}
    # These quote cells, which may be someone's own, and a path.
    given |= {"recode": list(options.recode), "missing": list(options.missing), "catalog": None}
    given |= {"labels": list(options.labels), "title": None}
    stated = [(name, _setting(value)) for name, value in given.items() if value is not None]
    return [("version", record.version), *((name, text) for name, text in stated if text)]
