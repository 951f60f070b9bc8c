"""How much worse, or better, the drop-outs would have to have fared to change the conclusion.

If one arm's drop-outs differ by δ from people like them who stayed, that arm's mean moves by δ
times their share of it. The interval moves with it, and the conclusion turns where a limit is zero.
"""

import numpy as np
import pandas as pd

from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.effects import without_empty_level
from trialfuse.inference.intervals import side_of_zero

COLUMNS = ["arm", "level", "conclusion", "dropouts_of", "share", "shift", "possible"]


def describe_dropout(analysis: Analysis) -> pd.DataFrame:
    """For each arm's effect, a row for its own drop-outs and one for the control's."""
    schema, scores, rows = analysis.dataset.schema, analysis.scores, []
    assert scores.predicted is not None
    outcome, labels, control = schema.outcome, schema.arm_labels, schema.control
    means, trial = scores.arm_means(), scores.people
    members = (trial.arm == np.arange(len(labels))[:, None]) * trial.weights / scores.design.chances
    lost = members * (scores.seen == 0)
    for arm in schema.treated_arms:
        for level, weights in outcome.quantities if lost[[arm, control]].any() else ():
            lower, upper = means.compare(outcome.difference(level), arm, control).limits()
            conclusion = side_of_zero(lower, upper)
            nearest = min(lower, upper, key=abs)
            low, high = outcome.range_of(weights)
            for side, sign in ((arm, -1), (control, 1)):
                if share := lost[side].sum() / members[side].sum():
                    shift = sign * nearest / share
                    expected = np.average(weights @ scores.predicted[side], weights=lost[side])
                    possible = bool(low <= expected + shift <= high)
                    rows.append(
                        (labels[arm], level, conclusion, labels[side], share, shift, possible)
                    )
    return without_empty_level(pd.DataFrame(rows, columns=COLUMNS))
