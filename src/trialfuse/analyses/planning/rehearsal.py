"""One run of a plan: new outcomes for the observational table, and a trial of each size, analysed
as `fit` would analyse them."""

from dataclasses import dataclass

import numpy as np

from trialfuse.analyses.planning.protocol import Recruiter
from trialfuse.analyses.planning.record import ESTIMATORS, Scenario
from trialfuse.analyses.planning.world import World, searched
from trialfuse.arrays import Floats
from trialfuse.column import Label
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.retrial import with_trial
from trialfuse.inference.estimate import Estimate


@dataclass(frozen=True)
class Rehearsal:
    recruiter: Recruiter
    responses: dict[Scenario, tuple[Floats, Floats]]  # see `World.responses`
    sizes: tuple[int, ...]
    level: Label | None  # of an unordered outcome

    @property
    def world(self) -> World:
        return self.recruiter.world

    def _findings(self, analysis: Analysis, scenario: Scenario) -> dict[str, float]:
        measure = self.world.dataset.schema.outcome.difference(self.level)
        effects = analysis.estimators.effects([measure]).set_index("estimator")
        verdict = analysis.verdict
        measured = next(found for found in verdict.comparisons if found.level == self.level)
        effect, bias = self.recruiter.protocol.take_up * np.array(scenario)  # of being assigned
        wrong = "conflict" if not scenario.bias else "consistent"
        can_be_wrong = not 0 < abs(bias) <= measured.margin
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
            rejects = (lower > 0 and effect >= 0) or (upper < 0 and effect <= 0)
            found[f"{name} rejects"] = float(rejects)
            found[f"{name} covers"] = float(lower <= effect <= upper)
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
            trial = self.recruiter.trial(true, size, np.random.default_rng([seed, size]))
            findings = self._findings(with_trial(registry, trial), scenario)
            found |= {f"{size} {name}": value for name, value in findings.items()}
        return found
