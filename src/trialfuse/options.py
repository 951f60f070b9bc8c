"""The options of an analysis: a record for each subject, and the sets that the verbs take.

An option is a field with a docstring. Its keyword, flag, setting and help all come from that.
Light to import, for the command line.
"""

import dataclasses
import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, TypeVar, get_args, get_origin

from trialfuse.checked import checked_choice, checked_number
from trialfuse.errors import InputError
from trialfuse.prior_choice import AdaptivePrior, NormalPrior
from trialfuse.tables.roles import Roles

EngineName = Literal["auto", "laplace", "importance", "smc", "nuts"]
Borrowing = Literal["adaptive", "anchored", "pooled", "none", "findimb"]
Direction = Literal["higher", "lower", "longer", "shorter"]


def choices(hint: Any) -> tuple[Any, ...]:
    """The values of a `Literal`, which may be optional."""
    literals = [part for part in (hint, *get_args(hint)) if get_origin(part) is Literal]
    return tuple(value for literal in literals for value in get_args(literal))


def _require_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"`{name}` must be a positive number, not {value!r}.")


def _is_worded(value: object, depth: int) -> bool:
    """Whether it is some text, or mappings up to `depth` deep that end in text."""
    if isinstance(value, Mapping):
        return depth > 0 and all(_is_worded(item, depth - 1) for item in value.values())
    return isinstance(value, str) and bool(value.strip())


@dataclass(frozen=True, kw_only=True)
class Checked:
    def validate(self) -> None:
        """Refuse a value that its type does not list. The roles are checked with the tables."""
        for entry in dataclasses.fields(self):
            value, allowed = getattr(self, entry.name), choices(entry.type)
            if entry.name in Roles.__dataclass_fields__ or value is None:
                continue
            if allowed:
                checked_choice(f"`{entry.name}`", value, allowed)
            if entry.type is bool and value not in (True, False):
                raise InputError(f"`{entry.name}` must be True or False, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Estimation(Checked):
    """The prior and the computation"""

    prior: AdaptivePrior | NormalPrior = field(default_factory=AdaptivePrior)
    """The prior on coefficients. The default adapts its scale."""
    engine: EngineName = "auto"
    """How evidences are computed."""
    seed: int = 0
    """The same seed gives the same answer."""

    def validate(self) -> None:
        super().validate()
        if not isinstance(self.prior, AdaptivePrior | NormalPrior):
            raise InputError(
                f"`prior` must be NormalPrior(scale) or AdaptivePrior(scale), not {self.prior!r}."
            )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"`seed` must be a whole number, zero or more, not {self.seed!r}.")


@dataclass(frozen=True, kw_only=True)
class Candidates(Checked):
    """The model's terms"""

    interactions: bool = True
    """Let covariates modify the treatment's effect and act together, and boost what terms miss."""
    splines: bool = True
    """Let a numeric covariate act along a curve."""
    learner: Any = field(default=None, metadata={"python_only": True})
    """A scikit-learn regressor for what the terms miss. A model that holds one cannot be saved."""

    def validate(self) -> None:
        super().validate()
        if self.learner is None:
            return
        needed = ("fit", "predict", "get_params")
        usable = all(hasattr(self.learner, name) for name in needed)
        if not usable or isinstance(self.learner, type) or hasattr(self.learner, "predict_proba"):
            raise InputError(
                "`learner` must be a scikit-learn regressor, such as RandomForestRegressor(), not"
                f" {self.learner!r}. It is fitted to residuals, whatever the outcome's family."
            )


@dataclass(frozen=True, kw_only=True)
class Judgement(Checked):
    """Judging the effect"""

    better: Direction | None = None
    """The good direction of the outcome; of a time to an event, longer or shorter. It is never
    guessed."""
    noninferiority: float | None = None
    """The largest loss that is acceptable, on the headline's scale; for a ratio, such as 1.25."""

    @property
    def direction(self) -> str | None:
        """Whether higher or lower predictions are better. A longer time is a lower risk."""
        return {"longer": "lower", "shorter": "higher"}.get(str(self.better), self.better)

    def validate(self) -> None:
        super().validate()
        _require_positive("noninferiority", self.noninferiority)
        if self.noninferiority is not None and self.better is None:
            raise InputError("`noninferiority` needs `better`, to know which way a loss lies.")


@dataclass(frozen=True, kw_only=True)
class Combination(Checked):
    """Borrowing"""

    margin: float | None = None
    """The bias that matters, in the outcome's units. Default: a tenth of its standard deviation,
    and less for a rare outcome."""
    max_bias: float | None = None
    """The largest bias that you vouch for, in the overall difference and the outcome's units. The
    fused interval of that difference is then shorter, and holds up to it."""
    borrowing: Borrowing = "adaptive"
    """How predictions use the observational table."""
    hypothesis_weights: Mapping[str, float] = field(default_factory=dict)
    """Prior probabilities of named hypotheses of bias; the others share what is left."""

    def validate(self) -> None:
        super().validate()
        _require_positive("margin", self.margin)
        if self.max_bias is not None:
            checked_number("`max_bias`", self.max_bias, 0.0, 1e100)
            if self.borrowing != "adaptive":
                raise InputError("`max_bias` needs borrowing='adaptive'; leave one out.")
        if self.hypothesis_weights and self.borrowing != "adaptive":
            raise InputError("`hypothesis_weights` needs borrowing='adaptive'; leave one out.")


@dataclass(frozen=True, kw_only=True)
class Presentation(Checked):
    """What people read"""

    labels: Mapping[str, str | Mapping[Any, str]] = field(default_factory=dict)
    """For each column, what to call it or its levels. Default: an SPSS, Stata or SAS file's."""
    units: Mapping[str, str] | str = field(default_factory=dict)
    """For each column, what it is measured in. One unit alone is the outcome's."""
    title: str | None = None
    """The heading of the report and of the printed answer."""

    def validate(self) -> None:
        super().validate()
        if not (self.title is None or _is_worded(self.title, 0)):
            raise InputError(f"`title` must be some text, not {self.title!r}.")
        if isinstance(self.labels, str) or not _is_worded(self.labels, 2):
            raise InputError(
                "Give `labels` as text by column, as in labels={'sbp': 'Systolic pressure'}, or by"
                " column and level, as in labels={'sex': {'F': 'female'}}."
            )
        if not _is_worded(self.units, 1):
            raise InputError("Give `units` as text by column, as in units={'age': 'years'}.")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(Estimation, Roles):
    """What one regression takes."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Candidates, ModelOptions):
    """What a search over subsets takes."""

    def validate(self) -> None:
        super().validate()
        plain = self.tabulated or isinstance(self.prior, NormalPrior) or not self.interactions
        if self.learner is not None and plain:
            raise InputError(
                "`learner` fits a remainder, and there is none with interactions=False, a"
                " NormalPrior or family='table'. Leave one of them out."
            )


@dataclass(frozen=True, kw_only=True)
class Options(Presentation, Combination, Judgement, SearchOptions):
    """What a fit takes."""

    def validate(self) -> None:
        super().validate()
        of_times = self.better in ("longer", "shorter")
        if self.better and self.event is not None and not of_times:
            raise InputError(
                f"`better` is {self.better!r}, which could mean the time or the risk. Say whether"
                " the time to the `event` is better 'longer' or 'shorter'."
            )
        if of_times and self.event is None:
            raise InputError(
                f"`better` is {self.better!r}, which is for a time to an event. Name the column"
                " that says how it ended in `event`, or use 'higher' or 'lower'."
            )


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The design of the trial to plan"""

    treated_share: float = 0.5
    """The share of the trial that is treated."""
    cluster_size: int = 1
    """People in each cluster, if whole clusters are randomized."""
    cluster_correlation: float | None = None
    """The correlation of the outcome between two people of one cluster. It needs `cluster_size`."""
    dropout: float = 0.0
    """The share of people whose outcome will be missing, at random."""
    take_up: float = 1.0
    """The share of the treated arm who take the treatment. `effect` is that of taking it."""

    @property
    def inflation(self) -> float:
        """Of the size that an unadjusted analysis needs, by the usual formulas."""
        clustering = 1 + (self.cluster_size - 1) * (self.cluster_correlation or 0.0)
        return clustering / (1 - self.dropout) / self.take_up**2


@dataclass(frozen=True, kw_only=True)
class Planning(Protocol):
    """What to simulate"""

    sizes: Sequence[int] = ()
    """People in both arms together. By default a quarter, half and all of what an unadjusted
    analysis needs."""
    effect: float | None = None
    """The difference in risk or mean to detect. By default the observational estimate."""
    biases: Sequence[float] | None = None
    """Biases to try with no true effect. By default the one that mimics `effect`."""
    arm: Any = None
    """The arm to compare with the control, if there are several."""
    level: Any = None
    """The level of an unordered outcome whose chance is compared."""
    runs: int = 100
    """Simulations of each scenario."""
    workers: int | None = None
    """Processes on this machine. By default one for each core."""
    scheduler: Any = None
    """A Dask client, or its scheduler's address, to run on."""


@dataclass(frozen=True, kw_only=True)
class PlanOptions(Planning, Options):
    """What a plan takes."""


AnyOptions = TypeVar("AnyOptions", bound=ModelOptions)


def gather_options(record: type[AnyOptions], /, *tables: Any, **given: Any) -> AnyOptions:
    """Keyword arguments as a checked record. None stands for an option's default."""
    known = {entry.name: entry for entry in dataclasses.fields(record)}
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            mend = f"Did you mean `{near[0]}`?" if near else f"The options: {', '.join(known)}."
            raise InputError(f"There is no option `{name}` here. {mend}")
    if given.get("outcome") is None:
        raise InputError("Name the outcome column with `outcome`.")
    stated = {name: v for name, v in given.items() if v is not None or not known[name].kw_only}
    options = record(*tables, **stated)
    options.validate()
    return options


Part = TypeVar("Part")


def narrowed(options: object, record: type[Part]) -> Part:
    """The part of `options` that `record` declares."""
    return record(**{name: getattr(options, name) for name in vars(record)["__dataclass_fields__"]})
