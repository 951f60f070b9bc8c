"""The tables of a page."""

import pandas as pd

from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.report.agreement_plots import comparison_name, leading_comparisons
from trialfuse.report.answer import (
    amount,
    arm_name,
    control_name,
    estimators_in,
    in_percent,
    quantity,
    scale_note,
)
from trialfuse.report.html import Block, Cell, Grid, Text
from trialfuse.report.layout import cell, listing, number
from trialfuse.report.text import leading_terms
from trialfuse.report.validation_text import METHOD_TITLES
from trialfuse.report.wording import ESTIMATOR_TITLES, with_interval
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.fit import FitRecord

_MOST_SETS = 6
_TERM_TITLES = {"inclusion": "Matters", "curved": "Curved", "modifies_effect": "Modifies effect"}
_MEASURE_TITLES = {
    "better_minus_worse": "Chance of doing better, less that of doing worse",
    "higher_minus_lower": "Chance of a higher level, less that of a lower",
}


def _two_lines(estimate_with_interval: str) -> Cell:
    estimate, found, limits = estimate_with_interval.partition(" (")
    return (estimate, f"({limits}") if found else estimate


def _measure_row(record: FitRecord, rows: pd.DataFrame) -> list[Cell]:
    measure, level = rows["measure"].iloc[0], rows["level"].iloc[0] if "level" in rows else None
    title = _MEASURE_TITLES.get(measure, measure.replace("_", " ").capitalize())
    if level is not None:
        title += f" for {record.description.schema.outcome.name} = {level}"
    points = measure == "risk_difference" or measure in _MEASURE_TITLES
    plain = measure.endswith("ratio") or measure == "restricted_mean_difference"
    cells = [
        _two_lines(with_interval(record, values, plain, points))
        for values in rows[["estimate", "lower", "upper"]].to_numpy()
    ]
    return [(title, "(percentage points)") if points else title, *cells]


def _effect_grids(record: FitRecord) -> list[Grid]:
    """For each arm, every measure by every estimator."""
    keys = [name for name in ("measure", "level") if name in record.effects]
    return [
        Grid(
            f"{arm_name(record, arm)} against {control_name(record)}, with 95% intervals",
            ["Measure", *(ESTIMATOR_TITLES[name] for name in estimators_in(record))],
            [
                _measure_row(record, rows)
                for _, rows in part.groupby(keys, sort=False, dropna=False)
            ],
        )
        for arm, part in record.effects.groupby("arm", sort=False)
    ]


def _arm_grid(record: FitRecord) -> Grid:
    """The outcome under each arm, as one number."""
    schema, means = record.description.schema, record.arm_means
    if schema.outcome.levels:
        means = means[means["level"] == schema.outcome.levels[-1]]

    def shown(value: float) -> str:
        return amount(record, value, unit=False) + "%" * in_percent(record)

    return Grid(
        f"{quantity(record)[0].upper()}{quantity(record)[1:]} if everyone were in that arm",
        ["Arm", *(ESTIMATOR_TITLES[name] for name in estimators_in(record))],
        [
            [arm_name(record, arm), *(number(v) if pd.isna(v) else shown(v) for v in r["estimate"])]
            for arm, r in means.groupby("arm", sort=False)
        ],
    )


def effect_blocks(record: FitRecord) -> list[Block]:
    scalar = not record.description.schema.outcome.shown_by_level
    return [
        *_effect_grids(record),
        Text(scale_note(record), "note"),
        *([_arm_grid(record)] if scalar else []),
    ]


def terms_grid(record: BoundaryRecord) -> Grid:
    which, shown = leading_terms(record)
    rows = [[name, *(f"{p:.2f}" for p in chances)] for name, *chances in shown.itertuples()]
    header = ["Covariate", *(_TERM_TITLES[name] for name in shown)]
    return Grid(f"Probability of each role{which}", header, rows)


def _set_name(covariates: tuple[str, ...], boundary: tuple[str, ...]) -> str:
    """A large set is told by how it differs from the boundary."""
    added = [name for name in covariates if name not in boundary]
    dropped = [name for name in boundary if name not in covariates]
    if len(covariates) <= max(4, len(added) + len(dropped)):
        return listing(covariates) or "No covariate"
    changes = (("with", added), ("without", dropped))
    return ", ".join(["The boundary", *(f"{w} {listing(names)}" for w, names in changes if names)])


def models_grid(record: BoundaryRecord) -> Grid:
    rows = [
        [_set_name(subset, record.covariates), f"{probability:.3f}", f"{evidence:,.2f}"]
        for subset, evidence, probability in record.models.head(_MOST_SETS).itertuples(index=False)
    ]
    return Grid("The most probable subsets", ["Covariates", "Probability", "Log evidence"], rows)


def adjustment_grid(sets: pd.DataFrame, boundary: tuple[str, ...]) -> Grid:
    rows = [
        [_set_name(subset, boundary), f"{factor:,.1f}", cell(bool(accepted))]
        for subset, factor, accepted, *_ in sets.head(_MOST_SETS).itertuples(index=False)
    ]
    caption = f"The leading subsets (accepted: {sets['accepted'].sum():,} of {len(sets):,} tested)"
    sizes = sets["covariates"].map(len)
    if len(sets) < 2 ** int(sizes.max() - sizes.min()):
        caption += ". The other subsets would take too long to test"
    if "approximate" in sets:
        caption += f". {sets['approximate'].sum():,} rest on Laplace's approximation alone"
    return Grid(caption, ["Covariates", "Log Bayes factor", "Accepted"], rows)


def bias_grid(record: FitRecord) -> Grid:
    rows = [
        [
            comparison_name(record, c),
            _two_lines(with_interval(record, (c.bias, c.lower, c.upper))),
            " to ".join(amount(record, end, True, False) for end in (c.lower_90, c.upper_90)),
            *(f"±{amount(record, size, unit=False)}" for size in (c.margin, c.detectable)),
        ]
        for c in leading_comparisons(record)
    ]
    header = ["Comparison", "Bias (95% interval)", "90% interval", "Margin", "Detectable"]
    return Grid("The bias" + ", in percentage points" * in_percent(record), header, rows)


def loss_grid(found: ValidationRecord) -> Grid:
    rows: list[list[Cell]] = [
        [
            METHOD_TITLES[row["method"]].capitalize(),
            f"{row['loss']:#.4g}".rstrip("."),
            (f"{row['excess']:+.3g}", f"({row['standard_error']:.3g})") if place else "",
        ]
        for place, row in enumerate(found.losses.to_dict("records"))
    ]
    header = ["Method", "Loss", "Excess (standard error)"]
    return Grid(f"Held-out {found.loss} (lower is better)", header, rows)


def diagnostics_grid(record: BoundaryRecord) -> Grid:
    found = record.diagnostics
    rows = [
        ["The search converged", cell(bool(found.converged))],
        ["Largest Monte Carlo error of an inclusion probability", number(found.inclusion_error, 2)],
        ["Error of the screen on refitted subsets, in log evidence", number(found.screen_error, 2)],
        ["Evidence computed by", listing(found.engines)],
    ]
    return Grid("Checks of the search", ["Check", "Result"], rows, numeric=False)
