"""The built-in studies."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trialfuse.studies.experiment import Study

# Each is the `STUDY` in the folder of its name, imported only when it is run.
BUILT_IN = {
    "borrowing": "Whether the fused interval holds under any bias, and what it gains.",
    "calibration": "Whether each engine draws from the right posterior.",
    "consistency": "Whether the probability of no hidden confounding goes to 1 or 0 as it should.",
    "designs": "Whether the headline holds with clusters, strata, drop-out and other populations.",
    "flexibility": "Errors and coverage on published designs, beside a boosted rival.",
    "form": "Coverage and false inclusion under unequal noise and non-proportional odds.",
    "gaps": "What missing values and unmeasured covariates cost.",
    "outcomes": "Whether the headline covers for counts, amounts and censored times.",
    "policies": "The regret of a policy beside trial-only rules, and the coverage of its value.",
    "sources": "What a second source adds, what a biased one costs, and whether intervals hold.",
    "thesis": "The experiments of the thesis, beside its published figures.",
    "validity": "Whether borrowing is safe and worth it, against rival methods.",
    "validity-tuning": "The scenarios on which the defaults of borrowing are chosen.",
}


def built_in(name: str) -> "Study":
    folder, _, part = name.partition("-")
    return import_module(f"trialfuse.studies.{folder}.{part or 'study'}").STUDY
