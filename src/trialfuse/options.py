"""The settings of an analysis, as one record. Light to import, for the command line."""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, TypeVar, get_args

from trialfuse.errors import InputError
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.tables.roles import Roles

EngineName = Literal["auto", "laplace", "importance", "smc", "nuts"]
Borrowing = Literal["adaptive", "anchored", "pooled", "none", "findimb"]
Direction = Literal["higher", "lower"]


def _require_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        allowed = ", ".join(map(repr, get_args(choices)))
        raise InputError(f"`{name}` must be one of {allowed}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Roles):
    """The roles, and how one regression is fitted."""

    prior: AdaptivePrior | NormalPrior = field(default_factory=AdaptivePrior)
    """The prior on coefficients. The default adapts its scale."""
    engine: EngineName = "auto"
    """How evidences are computed."""
    seed: int = 0
    """The same seed gives the same answer."""

    def validate(self) -> None:
        _require_choice("engine", self.engine, EngineName)
        if not isinstance(self.prior, AdaptivePrior | NormalPrior):
            raise InputError(
                f"`prior` must be NormalPrior(scale) or AdaptivePrior(scale), not {self.prior!r}."
            )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"`seed` must be a whole number, zero or more, not {self.seed!r}.")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(ModelOptions):
    """Those, and the candidates of the search."""

    interactions: bool = True
    """Let a covariate modify the treatment's effect."""
    splines: bool = True
    """Let a numeric covariate act along a curve."""


@dataclass(frozen=True, kw_only=True)
class Options(SearchOptions):
    """Those, and how the two tables are combined."""

    better: Direction | None = None
    """The good direction of the outcome. It is never guessed."""
    margin: float | None = None
    """The bias that matters, in the outcome's units. Default: a tenth of its standard deviation."""
    borrowing: Borrowing = "adaptive"
    """How predictions use the observational table."""
    hypothesis_weights: Mapping[str, float] = field(default_factory=dict)
    """Prior probabilities of named hypotheses of bias; the others share what is left."""

    def validate(self) -> None:
        super().validate()
        _require_choice("borrowing", self.borrowing, Borrowing)
        if self.better is not None:
            _require_choice("better", self.better, Direction)
        if self.margin is not None and not (
            isinstance(self.margin, Real) and 0 < self.margin < math.inf
        ):
            raise InputError(f"`margin` must be a positive number, not {self.margin!r}.")
        if self.hypothesis_weights and self.borrowing != "adaptive":
            raise InputError("`hypothesis_weights` needs borrowing='adaptive'; leave one out.")


AnyOptions = TypeVar("AnyOptions", bound=ModelOptions)


def gather_options(record: type[AnyOptions], **given: Any) -> AnyOptions:
    """Keyword arguments as a checked record. None stands for the default."""
    known = [entry.name for entry in dataclasses.fields(record)]
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            mend = f"Did you mean `{near[0]}`?" if near else f"The options: {', '.join(known)}."
            raise InputError(f"There is no option `{name}` here. {mend}")
    if given.get("outcome") is None:
        raise InputError("Name the outcome column with `outcome`.")
    options = record(**{name: value for name, value in given.items() if value is not None})
    options.validate()
    return options
