"""People in the order in which they would be treated, and how a budget is filled from that."""

from dataclasses import dataclass

import numpy as np

from trialfuse.arrays import Floats, Ints


@dataclass(frozen=True)
class Ranking:
    arm: Ints  # (rows,): each person's best, other than the control
    priority: Floats  # (rows,): what that arm gains on the control, after costs

    @staticmethod
    def of(worth: Floats, control: int) -> "Ranking":
        """`worth` is (arms, rows), after costs and with more being better."""
        gains = worth - worth[control]
        gains[control] = -np.inf
        # People whose benefits differ only by rounding error are tied.
        step = 2.0 ** np.ceil(np.log2(np.abs(worth).max(initial=1e-200)) - 36)
        return Ranking(gains.argmax(axis=0), np.round(gains.max(axis=0) / step) * step)

    @staticmethod
    def joined(parts: "list[Ranking]") -> "Ranking":
        return Ranking(np.hstack([p.arm for p in parts]), np.hstack([p.priority for p in parts]))

    def spread(self, treated: Floats, arms: int, control: int) -> Floats:
        """(arms, rows): each arm's chance, if each person is treated with these chances."""
        chances = (self.arm == np.arange(arms)[:, None]) * treated
        chances[control] = 1 - treated
        return chances

    def assigned(self, budget: float | None, control: int, seed: int) -> Ints:
        """The highest positive priorities, up to the budget. Ties are broken by lot, since a
        file's order may follow who people are."""
        count, lots = len(self.arm), np.random.default_rng(seed).random(len(self.arm))
        first = np.lexsort((lots, -self.priority))[: int((budget or 1.0) * count + 1e-9)]
        arms, treated = np.full(count, control), first[self.priority[first] > 0]
        arms[treated] = self.arm[treated]
        return arms


@dataclass(frozen=True)
class Queue:
    """Where any priority stands among some people's."""

    priorities: Floats  # falling
    reached: Floats  # (people + 1,): the share of them before each

    @staticmethod
    def of(priority: Floats, weights: Floats) -> "Queue":
        order = np.argsort(-priority, kind="stable")
        reached = np.append(0.0, np.cumsum(weights[order]))
        return Queue(priority[order], reached / reached[-1])

    def places(self, priority: Floats) -> Floats:
        """(2, rows): the shares of the people who are ahead, and ahead or tied."""
        rising, own = -self.priorities, -priority
        return self.reached[[rising.searchsorted(own), rising.searchsorted(own, "right")]]

    def cutoff(self, budget: float | None) -> float:
        """The lowest priority that is treated."""
        last = np.searchsorted(self.reached[1:], budget or 1.0)
        return max(float(self.priorities[last]), 0.0)


def served(ranking: Ranking, queue: Queue, share: float) -> Floats:
    """(rows,): the chance of being among the first `share` of the queue, with ties drawn by lot."""
    ahead, last = queue.places(ranking.priority)
    inside = np.divide(share - ahead, last - ahead, out=1.0 * (ahead <= share), where=last > ahead)
    return np.clip(inside, 0.0, 1.0)


def treated_within(ranking: Ranking, queue: Queue, budget: float | None) -> Floats:
    """(rows,): the chance of being treated."""
    inside = 1.0 if budget is None else served(ranking, queue, budget)
    return (ranking.priority > 0) * inside
