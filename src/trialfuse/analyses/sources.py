"""From several sources' searches to one analysis, and from their records to one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.analyses.fitting import describe_effects, describe_fit
from trialfuse.analyses.rare_levels import without_rare_levels
from trialfuse.analyses.search import analyse
from trialfuse.disclosure import SMALL_CELLS
from trialfuse.fusion.several import Backends, Several
from trialfuse.loading.joint import JointDataset, by_source
from trialfuse.options import Options
from trialfuse.results.boundary import BoundaryRecord, pairs_frame, spread_frame
from trialfuse.results.description import Description
from trialfuse.results.fit import FitRecord, SourceRecord
from trialfuse.tables.findings import Findings, catalogue

catalogue(
    {
        "past_bound": (
            "The bias of the observational table is plainly over {bound:g}, so the fused interval"
            " of the difference leaves it out."
        )
    }
)


def stacked(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One frame for each source, with its name in a first column."""
    return pd.concat(frames, names=["source"]).reset_index("source").reset_index(drop=True)


def _merged(joint: JointDataset, found: list[BoundaryRecord], shares: np.ndarray) -> BoundaryRecord:
    """A covariate matters if it does in any source that counts, whose `shares` also weigh whether
    it modifies the effect. The subsets and the diagnostics are the leading source's."""
    names = [column.name for column in joint.schema.covariates]
    used = [(b, v, share) for b, v, share in zip(found, joint.views, shares, strict=True) if share]
    chances, pairs, spread = np.zeros((len(used), len(names), 3)), [], []
    sets = {
        role: set[str]() for role in ("covariates", "curved", "modifiers", "relative_modifiers")
    }
    for own, (boundary, view, _) in zip(chances, used, strict=True):
        own[view.places] = boundary.terms.to_numpy()
        spelled = dict(zip(boundary.terms.index, (names[at] for at in view.places), strict=True))
        for role, members in sets.items():
            members.update(spelled[name] for name in getattr(boundary, role))
        pairs += [
            (*sorted((spelled[a], spelled[b]), key=names.index), *rest)
            for a, b, *rest in boundary.pairs.to_numpy()
        ]
        spread += [(spelled.get(name, name), *rest) for name, *rest in boundary.spread.to_numpy()]
    lead = found[int(shares.argmax())]
    terms = pd.DataFrame(chances.max(axis=0), pd.Index(names, name="covariate"), lead.terms.columns)
    terms["modifies_effect"] = shares[shares > 0] @ chances[:, :, 2]
    likely = set(terms.index[terms["modifies_effect"] > 0.5])
    sets["modifiers"] &= likely
    sets["relative_modifiers"] &= likely - sets["modifiers"]
    return replace(
        lead,
        terms=terms,
        pairs=pairs_frame(pairs).drop_duplicates(["first", "second"], ignore_index=True),
        spread=spread_frame(spread)
        .groupby("covariate", as_index=False, sort=False)
        .agg({"probability": "max", "only": "all"}),
        diagnostics=replace(
            lead.diagnostics, converged=all(b.diagnostics.converged for b in found)
        ),
        **{role: tuple(n for n in names if n in members) for role, members in sets.items()},
    )


def analyse_sources(joint: JointDataset, options: Options) -> tuple[Several, list[BoundaryRecord]]:
    analyses, boundaries = {}, []
    for name, dataset in joint.sources.items():
        analyses[name], found = analyse(dataset, options)
        boundaries.append(found.record)
        progress.advance("Searching the sources", len(analyses), len(joint.sources))
    ranking = _merged(joint, boundaries, np.ones(len(boundaries))).ranking
    return Several(
        joint, options, Backends(analyses, tuple(joint.views), joint.overlaps), ranking
    ), boundaries


def describe_sources(analysis: Several, boundaries: list[BoundaryRecord]) -> FitRecord:
    joint, sources, findings = analysis.dataset, {}, {}
    assert isinstance(joint, JointDataset)
    parts = zip(
        analysis.members.items(), boundaries, analysis.shares, analysis.past_bound, strict=True
    )
    for (name, member), boundary, share, is_past in parts:
        record = describe_fit(member, Description.of(member.dataset), boundary)
        findings[name] = Findings(record.description.findings)
        if is_past:
            findings[name][:] = [
                each for each in findings[name] if each.code != "bound_contradicted"
            ]
            findings[name].warn("past_bound", bound=analysis.options.max_bias)
        record = without_rare_levels(record, member.dataset)
        findings[name] += [
            each
            for each in record.description.findings
            if each.code == SMALL_CELLS and each not in findings[name]
        ]
        sources[name] = SourceRecord(record, float(share))
    description = replace(Description.of(joint), findings=by_source(findings))
    boundary = _merged(joint, [each.fit.boundary for each in sources.values()], analysis.shares)
    hypotheses = stacked({name: each.fit.hypotheses for name, each in sources.items()})
    record = describe_effects(analysis, description, boundary, hypotheses)
    return replace(record, sources=sources)
