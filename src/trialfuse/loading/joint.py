"""Sources that were each read beside the trial, under one schema that has all their covariates."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from trialfuse.arrays import Floats
from trialfuse.column import Column
from trialfuse.columns.names import OBSERVATIONAL
from trialfuse.errors import InputError
from trialfuse.loading.people import dropouts_of, with_outcomes
from trialfuse.tables.findings import Finding
from trialfuse.tables.margins import Moments
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed
from trialfuse.tables.table import Dataset, Schema, Table
from trialfuse.tables.view import View, column_places, level_places


@dataclass(frozen=True)
class JointDataset(Dataset):
    """Its `observational` table is the sources' samples. Nothing is fitted to that."""

    sources: Mapping[str, Dataset] = field(default_factory=dict)
    shared: Mapping[tuple[str, str], int] = field(default_factory=dict)  # rows that two both have

    @property
    def overlaps(self) -> Floats:
        """(sources, sources): the correlation that shared people give two sources' means."""
        names, sizes = (
            list(self.sources),
            [d.counts["observational"].used for d in self.sources.values()],
        )
        rows = np.array([[self.shared.get((one, other), 0) for other in names] for one in names])
        return np.minimum((rows + rows.T) / np.sqrt(np.outer(sizes, sizes)), 1.0) + np.eye(
            len(names)
        )

    @cached_property
    def views(self) -> list[View]:
        """Of its rows, as each source's own schema reads them."""
        ours = self.schema.covariates
        return [View.between(ours, each.schema.covariates) for each in self.sources.values()]

    @property
    def outcome_moments(self) -> Moments:
        """Of the outcome's columns that all sources have."""
        found = [each.outcome_moments for each in self.sources.values()]
        shared = min(len(each.totals) for each in found)
        return reduce(add, (Moments(*(v[:shared] for v in vars(each).values())) for each in found))


def by_source(findings: Mapping[str, Iterable[Finding]]) -> tuple[Finding, ...]:
    """What is said of the trial beside every source stands once. The rest name their source."""
    worded = [(name, each, each.message) for name, found in findings.items() for each in found]
    times = Counter(message for _, message in {(name, message) for name, _, message in worded})
    common = {m for m, n in times.items() if n == len(findings) and OBSERVATIONAL[1:] not in m}
    named = {(message, "" if message in common else name): each for name, each, message in worded}
    return tuple(replace(each, source=name) for (_, name), each in named.items())


def _refuse_unlike(name: str, own: Dataset, other: str, theirs: Dataset) -> None:
    """Unless the outcome and the arms are read alike beside both sources."""
    assert own.trial is not None and theirs.trial is not None
    one, two = own.schema.outcome, theirs.schema.outcome
    if (one.kind, one.outputs, one.range) != (two.kind, two.outputs, two.range) or (
        level_places(one.column, two.column) != np.arange(len(one.levels))
    ).any():
        raise InputError(
            f"Beside {name!r} the outcome {one.name!r} is {one.description}, but beside {other!r} "
            f"it is {two.description}. Settle that with `family`, `levels` or `recode`."
        )
    arms = own.schema.treatment
    if arms and not np.array_equal(own.trial.arm, theirs.trial.arm):
        raise InputError(
            f"The arms of {arms.name!r}, {listed(arms.levels)}, have another order in {name!r} "
            f"than in {other!r}. Store them in one order, or as plain text."
        )


def _coded_differently(column: Column, name: str) -> InputError:
    return InputError(
        f"Column {column.name!r} is coded in {name!r} otherwise than in another source. Name it "
        "in `factors` or `numeric`, or `recode` it."
    )


def _all_covariates(sources: Mapping[str, Dataset]) -> tuple[Column, ...]:
    """Later sources' covariates and levels follow the first's."""
    found: list[Column] = []
    for name, dataset in sources.items():
        own = dataset.schema.covariates
        for column, place in zip(own, column_places(own, found).tolist(), strict=True):
            if place < 0:
                found.append(column)
                continue
            known = found[place]
            if known.is_factor != column.is_factor:
                raise _coded_differently(column, name)
            new = np.flatnonzero(level_places(column, known) < 0)
            found[place] = replace(
                known,
                levels=(*known.levels, *(column.levels[level] for level in new)),
                in_observational=known.in_observational or column.in_observational,
            )
    return tuple(found)


def _refuse_suspects(sources: Mapping[str, Dataset], columns: tuple[Column, ...]) -> None:
    """What one source shows to follow from the outcome or the arm would still adjust the trial."""
    for name, dataset in sources.items():
        for finding in dataset.findings:
            suspects = [
                Column(each) for each in finding.columns if finding.variant.endswith("aside")
            ]
            for place in column_places(suspects, columns).tolist():
                if place >= 0 and columns[place].in_trial:
                    raise InputError(
                        f"{replace(finding, source=name).message} Another source does not show "
                        f"that. Name {columns[place].name!r} in `exclude`, or in `trusted`."
                    )


def _randomized(sources: Mapping[str, Dataset], views: list[View], schema: Schema) -> Table:
    """Everyone randomized, with each covariate that some source kept."""
    tables = [view(each.randomized) for view, each in zip(views, sources.values(), strict=True)]
    values = tables[0].values
    for name, table in zip(sources, tables, strict=True):
        if (differs := (np.abs(values - table.values) > 0).any(axis=1)).any():
            raise _coded_differently(schema.covariates[differs.argmax()], name)
        np.copyto(values, table.values, where=np.isnan(values))
    return tables[0]


def _sample(dataset: Dataset) -> Table:
    """Its sampling weights add up to the source's people."""
    table = dataset.sample
    weights = table.sampling_weights
    weights = weights * dataset.outcome_moments.totals[0] / (weights @ table.weights)
    extras = {role: values for role, values in table.extras.items() if role != "cluster"}
    extras |= {"sampling_weight": weights, "share": table.headcounts / table.weights}
    return replace(table, extras=extras)


def joined(
    sources: Mapping[str, Dataset], roles: Roles, shared: Mapping[tuple[str, str], int]
) -> JointDataset:
    (lead, first), *others = sources.items()
    for name, dataset in others:
        _refuse_unlike(name, dataset, lead, first)
    columns, datasets = _all_covariates(sources), sources.values()
    _refuse_suspects(sources, columns)

    def places(which: str) -> tuple[int, ...]:
        named = ([d.schema.covariates[at] for at in getattr(d.schema, which)] for d in datasets)
        return tuple(sorted({at for each in named for at in column_places(each, columns).tolist()}))

    schema = replace(
        first.schema,
        roles=roles,
        covariates=columns,
        always=places("always"),
        allocating=places("allocating"),
    )
    views = [View.between(each.schema.covariates, columns) for each in datasets]
    everyone = _randomized(sources, views, schema)
    return JointDataset(
        schema,
        Table.stack(*(view(_sample(each)) for view, each in zip(views, datasets, strict=True))),
        with_outcomes(everyone),
        first.counts
        | {"observational": reduce(add, (d.counts["observational"] for d in datasets))},
        by_source({name: each.findings for name, each in sources.items()}),
        dropouts=dropouts_of(everyone),
        sources=sources,
        shared=shared,
    )
