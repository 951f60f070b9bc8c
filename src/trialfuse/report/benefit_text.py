"""Who benefits, in a sentence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from trialfuse.analyses.subgroups.curves import Curve
from trialfuse.report.layout import listing, measured, p_text
from trialfuse.report.wording import arm_name, followed, unit_of
from trialfuse.results.fit import FitRecord

_MOST_CONDITIONS = 2  # hardly anyone meets more of them at once


def _most_affected(record: FitRecord, curve: Curve, arm: int, sign: float) -> str:
    """Where the effect, times `sign`, is largest. Along a curve, that is the stretch about its
    peak over which it stays in the top quarter of its range."""
    gains = sign * curve.effects[arm, :, 0]
    best = int(gains.argmax())
    if not curve.continuous:
        value = curve.values[best]
        return f"{curve.covariate} is {measured(value) if isinstance(value, float) else value}"
    grid, outside = np.array(curve.values), np.flatnonzero(gains < gains.max() - np.ptp(gains) / 4)
    edges = (grid[:-1] + grid[1:]) / 2
    bounds = [("over", edges[at]) for at in outside[outside < best][-1:]]
    bounds += [("under", edges[at - 1]) for at in outside[outside > best][:1]]
    digits = 2 if np.ptp(grid) > np.abs(grid).max() / 5 else 4  # more for a year, say
    limits = " and ".join(measured(edge, digits) for _, edge in bounds)
    side = bounds[0][0] if len(bounds) == 1 else "between"
    return f"{curve.covariate} is {side} about {limits} {unit_of(record, curve.covariate)}".rstrip()


def trial_check(names: Sequence[str], tests: pd.DataFrame) -> str:
    """What randomization alone says of some modifiers or, if there are none, of any covariate."""
    if not len(tests):
        return ""
    own = tests[tests["test"] == "subgroups"].dropna(subset="p_value")
    own = own[own["of"].isin(names)] if names else own
    shown = [f"{name} ({p_text(p)})" for name, p in own[["of", "p_value"]].to_numpy() if p < 0.05]
    if not names:
        return (
            f"The trial's own subgroups do differ by {listing(shown)}, among {len(own)} tested; one"
            " in twenty does so by chance."
        ) * bool(shown)
    if shown:
        return f"The trial's own subgroups also differ by {listing(shown)}."
    return "The trial's own subgroups neither show this nor rule it out." * bool(len(own))


def doubtful_modifiers(record: FitRecord) -> list[str]:
    """Likelier than not to modify the effect, but by a size that could be nil."""
    chances = record.boundary.terms["modifies_effect"]
    return [name for name in chances.index[chances > 0.5] if name not in record.boundary.on_link]


def _relative_sentence(record: FitRecord) -> str:
    names, outcome = record.boundary.relative_modifiers, record.description.schema.outcome
    return (
        f" The {outcome.link_effect} varies with {listing(names)}, but the change in"
        f" {followed(record)} does not clearly do so."
        if names
        else ""
    )


def follows_take_up(record: FitRecord) -> bool:
    """Whether a person's benefit is an effect of taking the treatment, times their chance of it."""
    return bool(record.description.schema.roles.received) and not record.description.alone


def who_sentences(record: FitRecord, curves: Sequence[Curve]) -> str:
    """`curves` are those of the likely modifiers."""
    take_up = (
        " Whatever taking the treatment does, being assigned it does less for people who are less"
        " likely to take it, and each person's prediction allows for that."
    )
    found = _of_modifiers(record, curves) + _relative_sentence(record)
    return found + take_up * follows_take_up(record)


def _of_modifiers(record: FitRecord, curves: Sequence[Curve]) -> str:
    schema, options = record.description.schema, record.options
    if options.tabulated:
        return "No one is singled out: tables of counts give every cell its own effect."
    if not options.interactions:
        return "No one is singled out: differences in the effect were not sought."
    named = [each for each in curves if each.covariate in record.boundary.modifiers and each.values]
    named = [each for each in named if np.ptp(each.effects[..., 0], axis=1).any()]
    if record.boundary.modifiers and not named:
        return f"The effect appears to vary with {listing(record.boundary.modifiers)}."
    if not named:
        doubtful = listing(doubtful_modifiers(record))
        if record.boundary.relative_modifiers and not doubtful:
            return "People may respond differently, but no one can be singled out."
        return "People may respond differently, but no one can be singled out: " + (
            f"the effect may vary with {doubtful}, but the data do not settle how."
            if doubtful
            else "no covariate was found to change the effect."
        )
    # Of several arms, the one whose effect varies most.
    arm = int(np.sum([np.ptp(each.effects[..., 0], axis=1) for each in named], axis=0).argmax())
    name = arm_name(record, schema.arm_labels[arm])
    if options.direction and schema.outcome.is_ordered:
        sign = 1.0 if options.direction == "higher" else -1.0
        helps = any((sign * each.effects[arm, :, 0] > 0).any() for each in named)
        claim = f"{name} {'helps most' if helps else 'harms least'}"
    else:
        sign = 1.0 if np.mean([each.effects[arm, :, 0].mean() for each in named]) > 0 else -1.0
        claim = f"{name} {'raises' if sign > 0 else 'lowers'} {followed(record)} most"
    varied = [curve for curve in named if np.ptp(curve.effects[arm, :, 0])][:_MOST_CONDITIONS]
    who = listing([_most_affected(record, curve, arm, sign) for curve in varied])
    rest = [n for n in record.boundary.modifiers if n not in [curve.covariate for curve in varied]]
    also = f" The effect also varies with {listing(rest)}." * bool(rest)
    return f"It appears that {claim} in people whose {who}.{also}"
