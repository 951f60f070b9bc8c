"""From the basis's coefficients back to named terms in the columns' own units."""

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.models import splines
from trialfuse.models.basis import (
    INTERACTION,
    MODIFYING_PRODUCT,
    MODIFYING_REMAINDER,
    PRODUCT,
    SPLINE,
    Basis,
)
from trialfuse.models.products import Part
from trialfuse.tables.table import Schema

_RESERVED = ("intercept", "residual sd")


def _part_name(basis: Basis, schema: Schema, part: Part) -> str:
    name = schema.covariates[part.covariate].name
    if part.cut is None:
        return name + " (curve)" * part.spline
    cut = basis.centres[part.covariate] + part.cut * basis.spreads[part.covariate]
    return f"[{name} > {cut:.4g}]"


def _learned_names(basis: Basis, schema: Schema, columns: Ints) -> list[str]:
    """Products and the remainder stay standardized. A term of several columns numbers them."""
    names = []
    for kind, place in zip(basis.kinds[columns], basis.product_of[columns], strict=True):
        parts = basis.products[place].parts if place >= 0 else ()
        words = [_part_name(basis, schema, part) for part in parts] or ["remainder"]
        if schema.treatment and kind in (MODIFYING_PRODUCT, MODIFYING_REMAINDER):
            words.insert(0, schema.treatment.name)
        names.append(" × ".join(words))
    return [
        f"{name} (standardized{f' {names[: place + 1].count(name)}' * (names.count(name) > 1)})"
        for place, name in enumerate(names)
    ]


def natural_terms(basis: Basis, schema: Schema, columns: Ints) -> tuple[list[str], Floats]:
    """Names, and the matrix (terms, columns) that turns the coefficients of `columns` into them.

    Each term is a difference between two rows of the basis, from a reference person whose
    numbers are zero, whose factors are at their first level, and who is in the control arm.
    """
    owners, kinds = basis.owners[columns], basis.kinds[columns]
    names, steps, changes = ["intercept"], [1.0], [(0, 0.0)]
    shrunk = np.isin(owners, list(basis.level_errors))
    for covariate in np.unique(owners[(kinds == 0) & ~shrunk]).tolist():
        column = schema.covariates[covariate]
        step = 1.0 if column.is_factor else float(basis.spreads[covariate])
        labels = [f"{column.name}[{level}]" for level in column.levels[1:]] or [column.name]
        names += labels
        steps += [step] * len(labels)
        changes += [(covariate, step * (code + 1)) for code in range(len(labels))]
    values = np.zeros((len(schema.covariates), len(names)))
    for person, (covariate, value) in enumerate(changes[1:], start=1):
        values[covariate, person] = value

    straight = (kinds != SPLINE) & (kinds < PRODUCT) & ~shrunk

    def in_arm(arm: int) -> Floats:
        rows = basis.matrix(values, np.full(len(names), arm))[columns].T * straight
        rows[1:] -= rows[0]
        return rows / np.array(steps)[:, None]

    control = in_arm(schema.control)
    terms = list(zip(names, control, strict=True))
    modifiers = set(owners[kinds == INTERACTION].tolist())
    treatment = schema.treatment
    for arm, level in enumerate(treatment.levels if treatment else ()):
        if treatment and arm != schema.control:
            effect = in_arm(arm) - control
            label = treatment.name + ("" if treatment.levels == (0, 1) and arm else f"[{level}]")
            terms.insert(1 + arm - (arm > schema.control), (label, effect[0]))
            terms += [
                (f"{label} × {names[person]}", effect[person])
                for person in range(1, len(names))
                if changes[person][0] in modifiers
            ]
    for count, place in enumerate(np.flatnonzero(kinds == SPLINE).tolist()):
        name = f"{schema.covariates[owners[place]].name} (curve {count % splines.WIDTH + 1})"
        terms.append((name, np.eye(1, len(columns), place)[0]))
    for place in np.flatnonzero(shrunk & (kinds == 0)).tolist():
        count = np.sum(owners[: place + 1] == owners[place])
        name = f"{schema.covariates[owners[place]].name} (level effects {count})"
        terms.append((name, np.eye(1, len(columns), place)[0]))
    learned = np.flatnonzero(kinds >= PRODUCT)
    terms += zip(
        _learned_names(basis, schema, columns[learned]), np.eye(len(columns))[learned], strict=True
    )
    labels = [name for name, _ in terms]
    labels[1:] = [f"{name} (column)" if name in _RESERVED else name for name in labels[1:]]
    return labels, np.array([row for _, row in terms])
