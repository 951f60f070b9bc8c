"""Events that cluster just after people enter, as deaths do after the operation that puts someone
among the treated. They belong to the first days of a treatment, which in the trial are the first
days of all, and not to the time at which they fell. So such an arm's people count only once that
hazard has settled. Entering later than one might have costs information, and biases nothing.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from trialfuse.arrays import Floats, ratio_or_zero
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.table import Dataset, Table

_EDGES = np.append(0.0, 0.5 ** np.arange(7, 0, -1))  # of bands of time since entry, in horizons
_RATIO = 1.25  # of hazards, which covariates that go with entry could give
_PLAIN, _RAISED = 3.0, 1.0  # standard errors

catalogue(
    {
        "events_after_entry": (
            "In arm {arm!r} of the observational table, events cluster just after {column!r}, as "
            "after an operation. In the trial that time comes first, so those who entered late "
            "count only from {wait:,.10g} after it, and their events before that are left out."
        )
    }
)


def _total_below(values: Floats, weights: Floats, times: Floats) -> Floats:
    order = np.argsort(values)
    return np.append(0.0, weights[order].cumsum())[np.searchsorted(values[order], times)]


def _wait(rows: Table, horizon: float) -> float:
    """Zero, unless the hazard is plainly higher up to some band's end. Then one band more than
    where that is plainest, and any further ones that still look raised."""
    entries, times, edges = rows.extras["entry"], rows.outcome, horizon * _EDGES
    events = np.flatnonzero((rows.extras["event"] > 0) & (times <= horizon))
    starts = [np.minimum(entries + edge, times) for edge in edges]
    if (entries == times)[events].any():  # so people are at risk on the day that they enter
        starts[0] = np.nextafter(entries, -np.inf)
    left = _total_below(times, rows.weights, times[events])
    # (edges, events): the people at risk then who are past each edge, and whether this one is.
    at_risk = np.array([_total_below(at, rows.weights, times[events]) for at in starts]) - left
    past, weights = np.array(starts)[:, events] < times[events], rows.weights[events]

    def excess(first: int, last: int, ratio: float) -> float:
        """The log-rank statistic between two edges, against all later times since entry."""
        within = ratio * (at_risk[first] - at_risk[last])
        chances, counted = ratio_or_zero(within, within + at_risk[last]), weights * past[first]
        variance = counted @ (chances - chances**2)
        return float((counted @ (~past[last] - chances) - 0.5) / max(variance, 1.0) ** 0.5)

    plainness = [excess(0, last, _RATIO) for last in range(1, len(edges) - 1)]
    if max(plainness) < _PLAIN:
        return 0.0
    end = int(np.argmax(plainness)) + 2
    while end + 1 < len(edges) and excess(end, end + 1, 1.0) > _RAISED:
        end += 1
    return float(edges[end])


def _settled(waits: Floats, table: Table) -> Table:
    """Whoever leaves before then is at risk for no time."""
    entries, wait = table.extras["entry"], waits[table.arm] * (table.extras["entry"] > 0)
    events = table.extras["event"] * ((wait == 0) | (table.outcome > entries + wait))
    later = {"entry": np.minimum(entries + wait, table.outcome), "event": events}
    return replace(table, extras={**table.extras, **later})


def with_settled_entries(dataset: Dataset, horizon: float, findings: Findings) -> Dataset:
    if "entry" not in dataset.observational.extras:
        return dataset
    schema, table = dataset.schema, dataset.sample
    waits, late = np.zeros(schema.arm_count), table.extras["entry"] > 0
    for arm in np.unique(table.arm[late]).tolist():
        waits[arm] = wait = _wait(table.take(late & (table.arm == arm)), horizon)
        if wait:
            label = schema.arm_labels[arm]
            findings.warn("events_after_entry", str(schema.roles.entry), arm=label, wait=wait)
    return dataset.changed(partial(_settled, waits)) if waits.any() else dataset
