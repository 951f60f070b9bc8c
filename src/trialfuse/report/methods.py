"""The methods paragraph for a paper, with its references and the settings that it rests on."""

import dataclasses
from collections.abc import Mapping

from trialfuse.prior_choice import NormalPrior
from trialfuse.report.answer import amount, control_name, rejected, scale
from trialfuse.report.borrowing_text import assumption, from_format_1
from trialfuse.report.layout import listing, number
from trialfuse.results.fit import FitRecord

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
    text = f"The outcome, {outcome.name}, was modelled by"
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
        extras += ["steps"] * options.splines + ["products of two covariates"]
    text += f" The candidates included {listing(extras)}." if extras else ""
    if flexible:
        learner = (
            type(options.learner).__name__ if options.learner is not None else "gradient boosting"
        )
        text += f" What they left was fitted by {learner}, where that lowered the held-out loss."
    if bending := list(record.boundary.spread["covariate"]):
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
    if not from_format_1(record):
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
    excuses = options.margin is not None or from_format_1(record)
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


def methods(record: FitRecord) -> tuple[str, list[str]]:
    """The paragraph, and the references that its numbers point to."""
    description, options = record.description, record.options
    cited: list[str] = []
    schema, counts = description.schema, description.counts

    def cite(*keys: str) -> str:
        cited.extend(_SOURCES[key] for key in keys)
        return f"[{','.join(str(cited.index(_SOURCES[key]) + 1) for key in keys)}]"

    borrows = options.borrowing != "none" and options.hypothesis_weights.get("unrelated") != 1
    beside = ""
    if not description.alone:
        beside = f" with observational data ({counts['observational'].used:,} rows)"
        beside += f" from {len(record.sources)} sources" * bool(record.sources)
    of_risks = [measure.risk_of is not None for measure in schema.outcome.measures()]
    sentences = [
        f"We analysed a randomized trial ({counts['trial'].used:,} rows){beside}"
        f" in trialfuse {record.version} (seed"
        f" {options.seed}), which builds on methods for finding causal Markov boundaries"
        f" {cite('boundaries', 'thesis')}.",
        f"Rows were weighted by the frequencies in {options.weights}." if options.weights else "",
        _model_sentence(record),
        f"Subsets of the {len(schema.covariates):,} candidate covariates were weighted by their"
        " marginal likelihood, under a beta-binomial prior that controls multiplicity"
        f" {cite('multiplicity')}.",
        "Rows with missing covariates were kept, and the likelihood was averaged over a joint model"
        " of the covariates, assuming that values were missing at random."
        * any(count.with_gaps for count in counts.values()),
        "Rows without an outcome were left out."
        * any(sum(count.without_outcome_by_arm) for count in counts.values()),
        f"The primary (anchored) estimate compared each arm with {control_name(record)} over the"
        f" trial's participants, by cross-fitted covariate adjustment {cite('adjustment')}"
        + (
            f" with a prognostic score from the observational data {cite('prognosis')}"
            if borrows
            else ""
        )
        + "; its validity rests on randomization and not on the outcome model.",
        "Censoring was taken to be independent given the arm and the covariates, and was allowed"
        f" for by augmented inverse-probability weighting {cite('censoring')}. The hazard ratio was"
        f" marginal, from the covariate-adjusted log-rank score {cite('log-rank')}."
        if schema.outcome.is_censored
        else "",
        f"Its 95% intervals for risks were score intervals {cite('score')} at the effective sample"
        " size" + ("." if all(of_risks) else "; the others were robust t intervals.")
        if any(of_risks)
        else "Its 95% intervals were robust t intervals"
        + ", for a ratio by Fieller's method on the means' square roots"
        * schema.outcome.headline.is_ratio
        + ".",
        *([] if description.alone else _comparison_sentences(record)),
    ]
    return " ".join(filter(None, sentences)), cited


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
    stated = [(name, _setting(value)) for name, value in given.items() if value is not None]
    return [("version", record.version), *((name, text) for name, text in stated if text)]
