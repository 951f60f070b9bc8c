"""The degrees of bias: how far the trial's parameters may lie from the observational ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.engines.newton import plus_diagonal
from trialfuse.errors import InputError
from trialfuse.models.basis import PRODUCT
from trialfuse.models.model import Fits
from trialfuse.models.problem import Problem
from trialfuse.options import Options
from trialfuse.outcomes.bent import Bent


@dataclass(frozen=True)
class Hypothesis:
    """Standard deviations of the bias, in logits or in residual standard deviations."""

    name: str
    prior: float
    level: float = 0.0  # common to all arms
    effect: float = 0.0  # between two arms
    stretch: float = 0.0  # of all slopes together, as a share of their size
    slopes: float = 0.0  # of each standardized slope
    modifiers: float = 0.0  # of each interaction
    own: float = 0.0  # of the log gaps between cuts, or the log residual deviation
    anchored: bool = False  # takes nothing about the treatment from the observational table

    @property
    def deviations(self) -> tuple[float, ...]:
        return self.level, self.effect, self.stretch, self.slopes, self.modifiers, self.own


# Chosen on the tuning part of the validity study. A hidden confounder moves the effect far more
# than the common level, and a strong one distorts the slopes too.
RELATED = (
    Hypothesis("same parameters", 0.42),
    Hypothesis("shifted baseline", 0.07, level=0.45),
    Hypothesis("mild bias", 0.23, level=0.1, effect=0.35, modifiers=0.05),
    Hypothesis("strong bias", 0.18, 0.1, 1.1, stretch=0.2, slopes=0.06, modifiers=0.3, own=0.1),
    Hypothesis("free effect", 0.04, 1.5, 2.5, stretch=0.1, modifiers=0.5, own=0.1, anchored=True),
    Hypothesis("different setting", 0.04, 1.5, 2.5, 0.3, 0.15, 0.5, 0.25, anchored=True),
)
UNRELATED = Hypothesis("unrelated", 0.02, anchored=True)
HYPOTHESES = (*RELATED, UNRELATED)
LEARNING = np.array([not hypothesis.anchored for hypothesis in HYPOTHESES])  # of the effect
# The share of the effect's bias that is confounding. The rest is a treatment that really differs.
# On the flexibility study's tuning half, this lost next to nothing against a share of one.
_CONFOUNDING = 0.75
# A small trial cannot learn dozens of modifying products anew. So their bias is mostly one of their
# joint size, which a free effect may take to zero, and little in each. As multiples of `modifiers`.
_LEARNED_SIZE, _LEARNED_SHAPE = 2.0, 0.1
# What the arms do to the spread is an effect too. At this share of the effect's bias, a free effect
# leaves its log a deviation of one, wider than its prior.
_BEND_SHARE = 0.4


def _stated_priors(stated: Mapping[str, float]) -> Floats:
    names = [hypothesis.name for hypothesis in HYPOTHESES]
    for name, weight in stated.items():
        if name not in names:
            raise InputError(f"There is no hypothesis {name!r}. They are: {', '.join(names)}.")
        if not (isinstance(weight, Real) and 0 <= float(weight) <= 1):
            raise InputError(f"The weight of {name!r} must be from 0 to 1, not {weight!r}.")
    left = 1.0 - math.fsum(stated.values())
    others = np.array([0.0 if h.name in stated else h.prior for h in HYPOTHESES])
    if left < -1e-9 or (left > 1e-9 and not others.any()):
        raise InputError(f"`hypothesis_weights` sum to {1 - left:g}; make them sum to 1.")
    shared = others * (left / others.sum()) if left > 1e-9 else 0.0
    return np.array([stated.get(name, 0.0) for name in names], dtype=float) + shared


def prior_weights(options: Options) -> Floats:
    """The prior probability of each of HYPOTHESES."""
    fixed = {"pooled": {RELATED[0].name: 1.0}, "none": {UNRELATED.name: 1.0}}
    if options.borrowing == "anchored":
        return _stated_priors({h.name: 0.0 for h in HYPOTHESES if not h.anchored})
    return _stated_priors(fixed.get(options.borrowing, options.hypothesis_weights))


def fuses_by_posterior(options: Options) -> bool:
    """Whether the user chose an assumption, under which the fused effect is the posterior's."""
    pooled = prior_weights(options)[0] == 1 and options.max_bias is None
    return bool(pooled or options.borrowing == "findimb")


def bias_deviations(of_effect: bool) -> Floats:
    """Under each of HYPOTHESES, that of an effect or of one arm's level. To unrelated tables goes
    the widest of the others."""
    found = [h.effect if of_effect else math.hypot(h.level, h.effect / 2**0.5) for h in RELATED]
    return np.array([*found, max(found)])


def _column_moments(problem: Problem) -> tuple[Floats, Floats]:
    """The columns' centres and spreads, where they are in their own units."""
    if problem.basis.standardized:
        return np.zeros(problem.basis.width + 1), np.ones(problem.basis.width + 1)
    first, second = problem.trial.rows.total(
        lambda block: np.stack([block.matrix.sum(axis=1), (block.matrix**2).sum(axis=1)])
    )
    centres = first / first[0]
    variances = second / first[0] - centres**2
    return centres, np.sqrt(np.where(variances > 1e-12 * centres**2, variances, 1.0))


def _unexplained(moves: Floats, prognostic: Mask, information: Floats) -> Floats:
    """`moves` (subsets, columns, arms) of the arms' levels, less their regression on the
    `prognostic` columns. A hidden confounder's mean given the arm t and the covariates x is about
    proportional to t - P(t | x), so it biases the slopes of whatever predicts the arm too."""
    inner = np.where(prognostic[..., None] & prognostic[:, None], information, 0.0)
    pull = prognostic[..., None] * (information @ moves)
    return moves - np.linalg.solve(plus_diagonal(inner, 1.0 * ~prognostic), pull)


def bias_shapes(problem: Problem, columns: Ints, known: Fits) -> Floats:
    """(subsets, kinds of bias, k, k): each kind's covariance at a standard deviation of one."""
    basis, family, means = problem.basis, problem.model.family, known.means
    own, width, arms = family.own_count, family.predictors, basis.base_width
    kinds = np.append(basis.kinds, -1)[columns]
    modifies = np.append(basis.modifies, False)[columns]
    centres, spreads = (moment[columns] for moment in _column_moments(problem))

    # Each arm's level moves on its own, about the mean at the observational table's shares. So
    # no arm is special, and a table of one arm has a bias in its level only.
    to_coefficients = np.linalg.inv(np.vstack([np.ones(arms), basis.arm_codes]).T)
    arm_moves = to_coefficients @ (np.eye(arms) - basis.arm_shares) / np.sqrt(2.0)
    # (subsets, columns, columns): a step in one standardized slope, about the mean person.
    steps = np.eye(columns.shape[1]) / spreads[:, None]
    steps[:, 0] -= centres / spreads

    by_column = np.zeros((len(columns), 6, columns.shape[1], columns.shape[1]))
    by_column[:, 0, 0, 0] = 1.0
    moves = np.zeros((*columns.shape, arms))
    moves[:, :arms] = arm_moves
    prognostic = ~modifies
    prognostic[:, 1:arms] = False
    confounded = _unexplained(moves, prognostic, known.precisions[:, own::width, own::width])
    by_column[:, 1] = _CONFOUNDING * confounded @ confounded.mT
    by_column[:, 1] += (1 - _CONFOUNDING) * moves @ moves.mT
    by_column[:, 3] = (steps * ((kinds >= 0) & ~modifies)[:, None]) @ steps.mT
    learned = modifies & (kinds >= PRODUCT)
    by_column[:, 4] = (steps * np.where(learned, _LEARNED_SHAPE**2, modifies)[:, None]) @ steps.mT
    by_column *= family.unit(means[:, :own])[:, None, None, None] ** 2

    shapes = np.zeros((len(columns), 6, means.shape[1], means.shape[1]))
    for predictor in range(own, own + width):
        shapes[:, :, predictor::width, predictor::width] = by_column
    slopes = means[:, own:].reshape(len(means), -1, width) * (spreads * (kinds >= 0))[:, :, None]
    stretch = (steps @ slopes).reshape(len(means), -1)
    shapes[:, 2, own:, own:] = stretch[:, :, None] * stretch[:, None]
    of_arms = family.of_arms if isinstance(family, Bent) else np.zeros(own, dtype=bool)
    shapes[:, 1, :own, :own] = np.diag(of_arms * _BEND_SHARE**2)
    size = _LEARNED_SIZE * (slopes * learned[:, :, None]).reshape(len(means), -1)
    shapes[:, 4, own:, own:] += size[:, :, None] * size[:, None]
    shapes[:, 5, :own, :own] = np.eye(own)
    return shapes
