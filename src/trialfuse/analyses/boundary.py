"""From the search's sample to the posterior over the user's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.models.basis import PRODUCT
from trialfuse.models.search.chains import Sample
from trialfuse.models.search.space import Space
from trialfuse.outcomes.bent import ARMS, Bend
from trialfuse.results.boundary import BoundaryRecord, SearchDiagnostics, pairs_frame, spread_frame
from trialfuse.tables.table import Schema

MOST_LISTED = 5000
_LEAST_PAIR = 0.01  # the probability from which a pair is listed


def _roles(schema: Schema, space: Space) -> Mask:
    """(3, terms, covariates): the terms by which each covariate matters, curves and modifies."""
    roles = np.zeros((3, len(space), len(schema.covariates)), dtype=bool)
    alone = np.flatnonzero(space.kinds < PRODUCT)
    roles[space.kinds[alone], alone, space.covariates[alone]] = True
    for term, product in enumerate(space.products, start=len(alone)):
        for part in product.parts:
            roles[:, term, part.covariate] = True, part.bends or product.is_square, product.by_arm
    return roles


def _chances(sample: Sample, groups: Mask) -> Floats:
    """The probability that a subset holds any term of each group (terms, groups)."""
    chances = np.max(groups * sample.inclusion[:, None], axis=0, initial=0.0)
    several = groups.sum(axis=0) > 1
    visited = sample.weights @ (sample.states @ groups[:, several])
    chances[several] = np.maximum(chances[several], visited)
    return np.clip(chances.round(12), 0.0, 1.0)


def _pairs(names: list[str], space: Space, sample: Sample) -> pd.DataFrame:
    groups: dict[tuple[int, ...], Mask] = {}
    for term, product in enumerate(space.products, start=len(space) - len(space.products)):
        if len(set(product.covariates)) == 2:
            group = groups.setdefault(product.covariates, np.zeros((len(space), 2), dtype=bool))
            group[term] = True, product.by_arm
    rows = []
    for (first, second), group in groups.items():
        together, modifying = _chances(sample, group).tolist()
        if together >= _LEAST_PAIR:
            rows.append((names[first], names[second], together, modifying))
    return pairs_frame(rows)


def covariate_masks(schema: Schema, space: Space, states: Mask, bends: Sequence[Bend] = ()) -> Mask:
    """(subsets, covariates): the covariates of each subset, with those that are in all."""
    masks = np.zeros((len(states), len(schema.covariates)), dtype=bool)
    masks[:, space.covariates[: space.main_count]] = states[:, : space.main_count]
    for term, product in enumerate(space.products, start=len(space) - len(space.products)):
        masks[:, product.covariates] |= states[:, [term]]
    masks[:, [*schema.always, *(b.covariate for b in bends if b.covariate != ARMS)]] = True
    return masks


def name_tuples(schema: Schema, masks: Mask) -> list[tuple[str, ...]]:
    names = np.array([column.name for column in schema.covariates], dtype=object)
    flat = names[np.flatnonzero(masks) % max(len(names), 1)].tolist()
    ends = np.cumsum(masks.sum(axis=1)).tolist()
    return [tuple(flat[first:last]) for first, last in zip([0, *ends], ends, strict=False)]


def distinct_rows(masks: Mask) -> tuple[Ints, Ints]:
    """The first of each distinct row, and each row's place among those."""
    packed = np.ascontiguousarray(np.packbits(np.pad(masks, ((0, 0), (0, 1))), axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, groups


def _by_covariates(
    schema: Schema, space: Space, sample: Sample, bends: Sequence[Bend]
) -> tuple[Ints, Floats, Floats]:
    """For each set of covariates, likeliest first: its best subset of terms, its evidence summed
    over its other terms, and its probability."""
    log_posterior = sample.log_evidence + space.log_prior(sample.states)
    order = np.argsort(-log_posterior, kind="stable")
    members = covariate_masks(schema, space, sample.states[order], bends)
    firsts, groups = distinct_rows(members)
    peaks = log_posterior[order[firsts]]
    summed = peaks + np.log(np.bincount(groups, np.exp(log_posterior[order] - peaks[groups])))
    visited = np.bincount(groups, sample.weights[order])
    # A set that the chains seldom met is better judged by its evidence than by its visits.
    exact = np.exp(np.minimum(summed - sample.log_total, 0.0))
    probability = np.where(exact < 0.5 * visited, exact, visited)
    ranking = np.argsort(-probability, kind="stable")[:MOST_LISTED]
    log_evidence = summed - space.log_size_prior[members[firsts].sum(axis=1) - len(schema.always)]
    return order[firsts][ranking], log_evidence[ranking], probability[ranking]


def with_bends(record: BoundaryRecord, bends: Sequence[Bend]) -> BoundaryRecord:
    """With those that it does not list yet. A covariate matters if it moves the outcome's centre
    or its spread, and the evidence for the two is about independent."""
    if not bends:
        return record
    rows, terms = list(record.spread.itertuples(index=False, name=None)), record.terms.copy()
    for bend in sorted(bends, key=lambda each: -each.probability):
        if any(bend.name == name for name, *_ in rows):
            continue
        without = 0.0 if bend.covariate == ARMS else 1 - terms["inclusion"][bend.name]
        if without:
            terms.loc[bend.name, "inclusion"] = 1 - without * (1 - bend.probability)
        rows.append((bend.name, bend.probability, without > 0.5))
    return replace(record, terms=terms, spread=spread_frame(rows))


def describe_boundary(
    schema: Schema,
    space: Space,
    sample: Sample,
    diagnostics: SearchDiagnostics,
    bends: Sequence[Bend] = (),
    held: Mapping[int, float] | None = None,
) -> tuple[BoundaryRecord, Mask]:
    """The record, and for each row of its `models` the best subset of terms. Every subset has the
    covariates that are `held`, which matter with these probabilities."""
    always = dict.fromkeys(schema.always, 1.0) | dict(held or {})
    schema = replace(schema, always=tuple(always))
    leaders, log_evidence, probability = _by_covariates(schema, space, sample, bends)
    states = sample.states[leaders]
    subsets = name_tuples(schema, covariate_masks(schema, space, states, bends))
    names = [column.name for column in schema.covariates]
    roles = _roles(schema, space)
    chances = np.column_stack([_chances(sample, role) for role in roles])
    chances[list(always), 0] = list(always.values())
    curved, modifiers = name_tuples(schema, states[0] @ roles[1:])
    record = BoundaryRecord(
        covariates=subsets[0],
        curved=curved,
        modifiers=modifiers,
        terms=pd.DataFrame(
            chances, pd.Index(names, name="covariate"), ["inclusion", "curved", "modifies_effect"]
        ),
        models=pd.DataFrame(
            {"covariates": subsets, "log_evidence": log_evidence, "probability": probability}
        ),
        diagnostics=diagnostics,
        pairs=_pairs(names, space, sample),
    )
    return with_bends(record, bends), states
