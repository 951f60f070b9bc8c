"""From the basis's coefficients back to named terms in the columns' own units."""

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.models import splines
from trialfuse.models.basis import Basis
from trialfuse.tables.table import Schema

_RESERVED = ("intercept", "residual sd")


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

    def in_arm(arm: int) -> Floats:
        rows = basis.matrix(values, np.full(len(names), arm))[columns].T * (kinds != 1) * ~shrunk
        rows[1:] -= rows[0]
        return rows / np.array(steps)[:, None]

    control = in_arm(schema.control)
    terms = list(zip(names, control, strict=True))
    modifiers = set(owners[kinds == 2].tolist())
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
    for count, place in enumerate(np.flatnonzero(kinds == 1).tolist()):
        name = f"{schema.covariates[owners[place]].name} (curve {count % splines.WIDTH + 1})"
        terms.append((name, np.eye(1, len(columns), place)[0]))
    for place in np.flatnonzero(shrunk & (kinds == 0)).tolist():
        count = np.sum(owners[: place + 1] == owners[place])
        name = f"{schema.covariates[owners[place]].name} (level effects {count})"
        terms.append((name, np.eye(1, len(columns), place)[0]))
    labels = [name for name, _ in terms]
    labels[1:] = [f"{name} (column)" if name in _RESERVED else name for name in labels[1:]]
    return labels, np.array([row for _, row in terms])
