"""The printed form of the checks of a model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialfuse.analyses.model_checks.prior_draws import EXTREME, Implied
from trialfuse.analyses.sensitivity.priors import SensitivityRecord, prior_name
from trialfuse.outcomes.outcome import Levelled
from trialfuse.report.layout import listing, number, page, paragraph, table
from trialfuse.tables.table import Schema

_TEXT_BINS, _BAR = 10, 70  # the bar of a bin that holds everything
_MOST_ROWS = 60
_TITLES = {"observational": "observational table", "trial": "trial", "data": "data"}


def chance_name(schema: Schema, median: float) -> str:
    if isinstance(schema.outcome, Levelled):
        return schema.outcome.chances_name
    return f"chance that {schema.outcome.name} exceeds its median, {number(median)}"


def extremes_sentence(implied: Implied) -> str:
    share = implied.near_zero + implied.near_one
    return f"{share:.0%} of the chances are below {EXTREME:g} or above {1 - EXTREME:g}."


def _histogram(implied: Implied) -> str:
    lines = [paragraph(f"{prior_name(implied.prior)}: {extremes_sentence(implied)}")]
    for place, share in enumerate(implied.shares.reshape(_TEXT_BINS, -1).sum(axis=1)):
        span = f"{place / _TEXT_BINS:.1f} to {(place + 1) / _TEXT_BINS:.1f}"
        lines.append(f"  {span} {share:6.1%} {'#' * round(_BAR * share)}".rstrip())
    return "\n".join(lines)


def prior_text(chance: str, implied: Sequence[Implied], summary: pd.DataFrame) -> str:
    opening = (
        f"What each prior says before any outcome is seen: the {chance}, for people with your"
        " covariates, in the model that holds them all. Not knowing how common the outcome is"
        " puts some weight near 0 and 1. A prior that puts nearly all of it there is not vague: it"
        " claims that everyone's outcome is certain."
    )
    decimals = dict.fromkeys(summary.columns[1:], 3)
    shares = table("Share of the chances", summary, **decimals)
    return page([paragraph(opening), *map(_histogram, implied), shares])


def _moves(record: SensitivityRecord, column: str, noun: str) -> str:
    values = record.summary.set_index("prior")[column]
    moved = [name for name, value in values.items() if value != values[record.reference]]
    if not moved:
        return f"The {noun} is the same under every prior tried."
    return (
        f"The {noun} depends on the prior: under {listing(moved)} it is not {record.reference}'s."
    )


def first_measure(effects: pd.DataFrame) -> pd.DataFrame:
    """The anchored and the fused effect on the first measure."""
    chosen = effects["measure"] == effects["measure"].iloc[0]
    return effects[chosen & effects["estimator"].isin(["anchored", "fused"])].dropna(
        axis=1, how="all"
    )


def sensitivity_text(record: SensitivityRecord) -> str:
    summary, sentences = record.summary, [_moves(record, "covariates", "boundary")]
    last = [*summary.columns.drop("covariates"), "covariates"]
    shown = summary[last].assign(
        covariates=[listing(c, 6) or "(none)" for c in summary["covariates"]]
    )
    title = f"By prior, with the largest change in an inclusion probability from {record.reference}"
    parts = [table(title, shown, inclusion_change=2, borrowed=0)]
    if "verdict" in summary:
        sentences.append(_moves(record, "verdict", "verdict"))
    if len(record.effects):
        effects = first_measure(record.effects)
        measure = effects.pop("measure").iloc[0].replace("_", " ")
        keys = [key for key in ("arm", "level", "estimator") if key in effects]
        place = effects.groupby(keys, sort=False).ngroup().to_numpy()
        effects = effects.iloc[np.argsort(place, kind="stable")]
        columns = [*keys, "prior", "estimate", "lower", "upper"]
        parts.append(table(f"The {measure}, with 95% intervals", effects[columns]))
    return page([paragraph(" ".join(sentences)), *parts])


def table_title(key: object) -> str:
    return _TITLES[str(key)]


def predictive_text(checks: pd.DataFrame, has_gaps: bool) -> str:
    misfits = checks[checks["misfit"]]
    opening = f"None of {len(checks)} posterior predictive checks shows a misfit."
    if len(misfits):
        where = listing([f"the {table_title(key)}" for key in misfits["table"].unique()])
        opening = (
            f"{len(misfits)} of {len(checks)} posterior predictive checks show a misfit, in"
            f" {where}. Compare observed with expected to judge whether its size matters."
        )
    title = "Observed beside what the model would give again, with 95% predictive intervals"
    shown = checks.dropna(axis=1, how="all")
    if len(checks) > _MOST_ROWS:
        shown = shown.nsmallest(_MOST_ROWS // 3, "p_value").sort_index()
        title += f" (the {len(shown)} smallest p-values)"
    note = (
        "Risk groups run from the lowest prediction to the highest. A misfit is a p-value below"
        " 0.05 divided by the number of checks. The model was fitted to these same rows, so the"
        " p-values lean towards passing."
    )
    if has_gaps:
        note += " Gaps that depend on the outcome can also show as misfit."
    shown = shown.assign(misfit=np.where(shown["misfit"], "yes", ""))
    return page([paragraph(opening), table(title, shown, p_value=4), paragraph(note)])


def odds_text(tests: pd.DataFrame, slopes: pd.DataFrame) -> str:
    rejected = list(tests.loc[tests["rejected"], "covariate"].unique())
    opening = "No slope is shown to differ between the cuts. A small table can hide a difference."
    if rejected:
        opening = (
            f"Proportional odds fails for {listing(rejected)}. A large table exposes even a slight"
            " difference, so judge its size from the slopes. `fit` and `markov_boundary` let a"
            " slope differ where that is clear (see `boundary.spread`); `regress` does not."
        )
    parts = [paragraph(opening)]
    for key, these in tests.groupby("table", sort=False):
        people, left_out = these[["people", "left_out"]].iloc[0]
        title = f"Score tests in the {table_title(key)}, on {people:,} people"
        title += f" ({left_out:,} with gaps are left out)" if left_out else ""
        shown = these.drop(columns=["table", "people", "left_out"])
        parts.append(table(title, shown, statistic=1, p_value=4, p_adjusted=4))
        long = slopes[slopes["table"] == key]
        cuts = list(long["cut"].unique())
        wide = long.loc[long["cut"] == cuts[0], ["term", "common"]].reset_index(drop=True)
        wide[[f"cut {cut}" for cut in cuts]] = long["slope"].to_numpy().reshape(-1, len(cuts))
        parts.append(table("Slopes: the change in the log odds of lying above each cut", wide))
    return page(parts)
