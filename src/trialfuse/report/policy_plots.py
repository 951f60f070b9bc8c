"""Plots of a policy, and its section of the report."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from trialfuse.analyses.policy.record import GAINS, PolicyRecord, Targeting
from trialfuse.report import charts, policy_text
from trialfuse.report.charts import forest_panel
from trialfuse.report.drawing import BLUE, GREY, PALE, Panel, Series
from trialfuse.report.html import Beside, Block, Folded, Items, Text
from trialfuse.report.labels import for_readers
from trialfuse.report.layout import capitalized
from trialfuse.report.wording import control_name, difference_unit, scale
from trialfuse.results.fit import FitRecord

_MARK = Series("estimate", BLUE)
_RANKED, _LOT = (
    Series("by the ranking, 95% interval", BLUE, "", "-"),
    Series("by lot", GREY, "", "--"),
)


def gain_panel(record: FitRecord, title: str, rivals: Iterable[tuple[str, Any]]) -> Panel:
    """Each rival is drawn at its loss against the policy, so that right means better."""
    rows = [
        charts.Row(name, [(_MARK, [-row[GAINS[at]] * scale(record) for at in (0, 2, 1)])])
        for name, row in rivals
    ]
    subtitle = (
        "The dashed line is the policy, and further right is better."
        f" {difference_unit(record)}, with 95% intervals."
    )
    return forest_panel(title, subtitle, rows, (), 0.0)


def _qini_panel(record: FitRecord, found: Targeting) -> Panel:
    shares, gains = 100 * found.curve["share"].to_numpy(), found.curve.to_numpy() * scale(record)

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=PALE, lw=1)
        charts.bands(axes, shares, [(_RANKED, gains[:, 1:4])])
        axes.plot(shares, gains[:, 4], color=_LOT.colour, ls=_LOT.line)
        axes.set(ylabel=difference_unit(record))
        charts.label_x(axes, "People treated, %")

    subtitle = f"The gain on giving everyone {control_name(record)}. Higher is better."
    description = policy_text.targeting_sentence(record, found)
    return Panel("The gain along the budget", subtitle, description, draw, legend=(_RANKED, _LOT))


@for_readers
def policy_panels(record: FitRecord, found: PolicyRecord) -> list[Panel]:
    """The policy against other rules, then the Qini curve."""
    named = [(policy_text.rule_name(record, row), row) for row in policy_text.rivals(found)]
    rivals = ((capitalized(name), row) for name, row in named)
    gains = gain_panel(record, "Other rules, against the policy", rivals)
    return [gains, _qini_panel(record, found.targeting)]


def policy_blocks(record: FitRecord, policies: Sequence[PolicyRecord]) -> list[Block]:
    """Policies with the same costs share one Qini curve."""
    blocks: list[Block] = []
    shown: set[object] = set()
    for found in policies:
        terms, panels = found.terms, policy_panels(record, found)
        blocks += [
            Text("A rule in sentences" if terms.depth else "A ranking", "heading"),
            Text(policy_text.terms_sentences(record, terms, found)),
        ]
        if found.groups:
            blocks.append(Items(policy_text.group_sentences(record, found.groups), numbered=True))
        if notes := policy_text.tree_notes(record, terms, found.groups):
            blocks.append(Text(notes, "note"))
        value = policy_text.value_sentences(record, found)
        # Two policies that give everyone one arm are the same, however they were learned.
        rule = (terms.costs, np.argmax(found.shares)) if max(found.shares) > 1 - 1e-9 else value
        if rule in shown:
            blocks.append(Text("Its value is that of the rule above."))
        else:
            blocks.append(Beside([panels[0], [Text(value)]]))
        if terms.costs not in shown:
            blocks += [Text(panels[1].description), Folded(panels[1].title, [Beside(panels[1:])])]
        shown |= {terms.costs, rule}
    return blocks + [Text(policy_text.method_sentences(record, p), "note") for p in policies[:1]]
