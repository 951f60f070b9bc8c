"""The tables of a page."""

import pandas as pd

from trialfuse.analyses.subgroups.kinds import Kinds
from trialfuse.analyses.validation.record import ValidationRecord
from trialfuse.report.agreement_plots import comparison_name, leading_comparisons
from trialfuse.report.effect_tables import arm_table, measure_words, question_rows
from trialfuse.report.html import Beside, Block, Cell, Folded, Grid, Lookup, Text
from trialfuse.report.layout import capitalized, cell, chance, listing, number
from trialfuse.report.text import leading_terms
from trialfuse.report.validation_text import METHOD_TITLES
from trialfuse.report.wording import (
    ESTIMATOR_TITLES,
    amount,
    arm_name,
    control_name,
    estimators_in,
    followed,
    in_percent,
    level_with_interval,
    scale_note,
    with_interval,
    with_unit,
)
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.fit import FitRecord

_MOST_SETS = 6
_TERM_TITLES = {"inclusion": "Matters", "curved": "Curved", "modifies_effect": "Modifies effect"}
_OPEN_ARMS = 3


def _two_lines(estimate_with_interval: str) -> Cell:
    estimate, found, limits = estimate_with_interval.partition(" (")
    return (estimate, f"({limits}") if found else estimate


def _measure_row(record: FitRecord, rows: pd.DataFrame) -> list[Cell]:
    words = [measure_words(record, row) for row in rows.itertuples()]
    title, unit, _ = words[0]
    return [(title, f"({unit})") if unit else title, *(_two_lines(text) for *_, text in words)]


def _effect_grids(record: FitRecord, effects: pd.DataFrame, among: str = "") -> list[Grid]:
    """For each arm, every measure by every estimator."""
    keys = [name for name in ("measure", "level") if name in effects]
    return [
        Grid(
            f"{arm_name(record, arm)} against {control_name(record)}{among}, with 95% intervals",
            ["Measure", *(ESTIMATOR_TITLES[name] for name in estimators_in(record))],
            [
                _measure_row(record, rows)
                for _, rows in part.groupby(keys, sort=False, dropna=False)
            ],
        )
        for arm, part in effects.groupby("arm", sort=False)
    ]


def _arm_grid(record: FitRecord, arms: pd.DataFrame) -> Grid:
    title, cells = arm_table(record, arms, every=True)
    rows = [[name, *map(_two_lines, rest)] for name, *rest in cells.to_numpy()]
    return Grid(title, list(cells), rows)


def effect_blocks(record: FitRecord, arms: pd.DataFrame) -> list[Block]:
    grids = _effect_grids(record, record.effects)
    blocks: list[Block] = [_arm_grid(record, arms), *grids[:_OPEN_ARMS]]
    if rest := grids[_OPEN_ARMS:]:
        blocks.append(Folded("The other arms", rest))
    if record.compliers is not None:
        blocks += _effect_grids(record, record.compliers, " among compliers")
    return [*blocks, Text(scale_note(record), "note")]


def joint_test_blocks(record: FitRecord, tests: pd.DataFrame) -> list[Block]:
    """The tests of subgroups are many, and stay folded."""
    if not len(tests):
        return []
    header, is_split = ["Question", "p-value"], tests["test"] == "subgroups"
    overall, splits = (question_rows(record, tests[rows]) for rows in (~is_split, is_split))
    blocks: list[Block] = [Beside([Grid("Tests of the anchored effect", header, overall)])]
    caption = "They are not adjusted for their number: one in twenty falls below 0.05 by chance"
    title = f"Tests of whether subgroups differ ({len(splits)})"
    return blocks + [Folded(title, [Beside([Grid(caption, header, splits)])])] * bool(splits)


def kinds_lookup(record: FitRecord, kinds: Kinds) -> Lookup:
    schema = record.description.schema
    others = schema.treated_arms
    names = [arm_name(record, label) for label in schema.arm_labels]
    header = ["Kind of person", f"With {names[schema.control]}"]
    header += [f"With {names[arm]}" for arm in others if len(others) == 1]
    header += [f"Change with {names[arm]}" for arm in others]
    rows: list[list[Cell]] = []
    for kind, places in enumerate(kinds.places):
        parts = (
            f"{s.covariate}: {s.values[at]}" for s, at in zip(kinds.splits, places, strict=True)
        )
        levels = kinds.means[[schema.control, *others * (len(others) == 1)], kind]
        rows.append(
            [
                "; ".join(parts),
                *(_two_lines(level_with_interval(record, values)) for values in levels),
                *(
                    _two_lines(with_interval(record, values))
                    for values in kinds.effects[others, kind]
                ),
            ]
        )
    caption = f"{capitalized(followed(record))}, with 95% intervals"
    caption += ". Changes are in percentage points" * in_percent(record)
    choices = [(with_unit(record, s.covariate), list(map(str, s.values))) for s in kinds.splits]
    return Lookup(choices, kinds.places.tolist(), Grid(caption, header, rows))


def terms_grid(record: BoundaryRecord) -> Grid:
    which, shown = leading_terms(record)
    rows = [[name, *map(chance, chances)] for name, *chances in shown.itertuples()]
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
        [_set_name(subset, record.covariates), chance(probability), f"{evidence:,.2f}"]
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
            number(row["loss"], 4),
            (
                "+" * (row["excess"] > 0) + number(row["excess"]),
                f"({number(row['standard_error'])})",
            )
            if place
            else "",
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
