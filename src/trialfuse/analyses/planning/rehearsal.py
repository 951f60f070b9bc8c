"""One run of a plan: new outcomes for the observational table, and a trial of each size, analysed
as `fit` would analyse them."""

from dataclasses import dataclass, replace

import numpy as np

from trialfuse.analyses.planning.record import ESTIMATORS, Scenario
from trialfuse.analyses.planning.world import World, searched
from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.retrial import with_trial
from trialfuse.inference.estimate import Estimate
from trialfuse.tables.table import Table


def treated_count(size: int, share: float) -> int:
    return round(size * share)


@dataclass(frozen=True)
class Rehearsal:
    world: World
    responses: dict[Scenario, tuple[Floats, Floats]]  # see `World.responses`
    sizes: tuple[int, ...]
    treated_share: float
    level: Label | None  # of an unordered outcome

    def _trial(self, true: Floats, size: int, rng: np.random.Generator) -> Table:
        world, weights = self.world, self.world.people.weights
        rows = rng.choice(len(weights), size, p=weights / weights.sum())
        treated = np.arange(size) < treated_count(size, self.treated_share)
        arm = np.where(treated, 1 - world.control, world.control)
        people = replace(world.people.take(rows), arm=arm, weights=np.ones(size))
        return world.sample(people, true[arm, :, rows].T, rng)

    def _findings(self, analysis: Analysis, scenario: Scenario) -> dict[str, float]:
        measure = self.world.dataset.schema.outcome.difference(self.level)
        effects = analysis.estimators.effects([measure]).set_index("estimator")
        verdict = analysis.verdict
        measured = next(found for found in verdict.comparisons if found.level == self.level)
        wrong = "conflict" if not scenario.bias else "consistent"
        can_be_wrong = not 0 < abs(scenario.bias) <= measured.margin
        found = {
            "detectable_bias": measured.detectable,
            "conflict": float(verdict.label == "conflict"),
            "consistent": float(verdict.label == "consistent"),
            "wrong_verdict": float(verdict.label == wrong and can_be_wrong),
        }
        treated, control, sides = 1 - self.world.control, self.world.control, analysis.sides
        pair = [
            means.effect(measure, treated, control) for means in (sides.anchored, sides.trusting)
        ]
        (anchored, shared), (_, observational) = Estimate.stack(pair).covariance
        found["shared"] = shared / max(anchored, 1e-300)
        found["own_variance"] = max(observational - shared, 0.0)
        for name in ESTIMATORS:
            lower, upper = effects.loc[name, ["lower", "upper"]].to_numpy(dtype=float)
            # Power counts only the right direction; with no effect, either is a false positive.
            rejects = (lower > 0 and scenario.effect >= 0) or (upper < 0 and scenario.effect <= 0)
            found[f"{name} rejects"] = float(rejects)
            found[f"{name} covers"] = float(lower <= scenario.effect <= upper)
            found[f"{name} width"] = upper - lower
        return found

    def run(self, seed: int, effect: float, bias: float) -> dict[str, float]:
        """Findings named "size name". A size's do not depend on which others are tried."""
        world, scenario, people = self.world, Scenario(effect, bias), self.world.people
        true, seen = self.responses[scenario]
        means = seen[people.arm, :, np.arange(len(people))].T
        table = world.sample(people, means, np.random.default_rng(seed))
        registry = searched(world.dataset, world.options, table)
        found: dict[str, float] = {}
        for size in self.sizes:
            trial = self._trial(true, size, np.random.default_rng([seed, size]))
            findings = self._findings(with_trial(registry, trial), scenario)
            found |= {f"{size} {name}": value for name, value in findings.items()}
        return found
