"""One analysis under several priors, side by side."""

from dataclasses import dataclass

import pandas as pd

from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.results.boundary import BoundaryRecord
from trialfuse.results.fit import FitRecord


def prior_name(prior: AdaptivePrior | NormalPrior) -> str:
    return f"{type(prior).__name__}({prior.scale:g})"


@dataclass(frozen=True)
class SensitivityRecord:
    reference: str  # the prior that the others are compared with
    summary: pd.DataFrame  # a row for each prior
    inclusion: pd.DataFrame  # covariates by priors
    effects: pd.DataFrame  # each prior's, stacked; empty without a trial


def describe_sensitivity(
    reference: str, boundaries: dict[str, BoundaryRecord], fits: dict[str, FitRecord]
) -> SensitivityRecord:
    inclusion = pd.DataFrame({name: found.terms["inclusion"] for name, found in boundaries.items()})
    changes = inclusion.sub(inclusion[reference], axis=0).abs().to_numpy()
    summary = pd.DataFrame(
        {
            "prior": list(boundaries),
            "covariates": [found.covariates for found in boundaries.values()],
            "inclusion_change": changes.max(axis=0, initial=0.0),
        }
    )
    if not fits:
        return SensitivityRecord(reference, summary, inclusion, pd.DataFrame())
    if fits[reference].judged:
        summary["verdict"] = [fit.verdict.label for fit in fits.values()]
        # The comparison that leads may differ between priors, so the reference's is followed.
        verdict = fits[reference].verdict
        leading = verdict.comparisons.index(verdict.leading)
        summary["bias"] = [fit.verdict.comparisons[leading].bias for fit in fits.values()]
        summary["borrowed"] = [fit.borrowed for fit in fits.values()]
    effects = pd.concat({name: fit.effects for name, fit in fits.items()}, names=["prior"])
    return SensitivityRecord(
        reference, summary, inclusion, effects.reset_index(0).reset_index(drop=True)
    )
