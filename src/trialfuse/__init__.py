"""Combine a large observational table with a small randomized trial of the same treatment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trialfuse.errors import InputError as InputError
from trialfuse.errors import NotIdentifiable as NotIdentifiable

if TYPE_CHECKING:
    from trialfuse.api.boundary import Boundary as Boundary
    from trialfuse.api.boundary import markov_boundary as markov_boundary
    from trialfuse.api.check import Check as Check
    from trialfuse.api.check import check as check
    from trialfuse.api.fit import Fit as Fit
    from trialfuse.api.fit import fit as fit
    from trialfuse.api.plan import plan as plan
    from trialfuse.api.priors import prior_check as prior_check
    from trialfuse.api.regress import Posterior as Posterior
    from trialfuse.api.regress import regress as regress
    from trialfuse.api.saved import load as load
    from trialfuse.graph.graph import Graph as Graph
    from trialfuse.prior_choice import AdaptivePrior as AdaptivePrior
    from trialfuse.prior_choice import NormalPrior as NormalPrior
    from trialfuse.simulation.simulate import simulate as simulate
    from trialfuse.sklearn import MarkovBoundarySelector as MarkovBoundarySelector
    from trialfuse.studies.study import study as study

__version__ = "0.1.0"

# Loaded on first use, so that the command line starts at once.
_HOMES: dict[str, str] = {
    "Fit": "api.fit",
    "fit": "api.fit",
    "load": "api.saved",
    "Boundary": "api.boundary",
    "markov_boundary": "api.boundary",
    "Check": "api.check",
    "check": "api.check",
    "Posterior": "api.regress",
    "regress": "api.regress",
    "prior_check": "api.priors",
    "AdaptivePrior": "prior_choice",
    "NormalPrior": "prior_choice",
    "simulate": "simulation.simulate",
    "plan": "api.plan",
    "study": "studies.study",
    "Graph": "graph.graph",
    "MarkovBoundarySelector": "sklearn",
}

__all__ = ["InputError", "NotIdentifiable", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trialfuse' has no attribute {name!r}")
    return getattr(import_module(f"trialfuse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
