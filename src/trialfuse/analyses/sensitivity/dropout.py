"""How much worse, or better, the drop-outs would have to have fared to change the conclusion.

If one arm's drop-outs differ by δ from people like them who stayed, that arm's mean moves by δ
times their share of it. The interval moves with it, and the conclusion turns where a limit is zero.
"""

import numpy as np
import pandas as pd

from trialfuse.fusion.analysis import Analysis

COLUMNS = ["arm", "level", "conclusion", "dropouts_of", "share", "shift", "possible"]


def describe_dropout(analysis: Analysis) -> pd.DataFrame:
    """For each arm's effect, a row for its own drop-outs and one for the control's."""
    schema, scores, rows = analysis.dataset.schema, analysis.scores, []
    assert schema.treatment is not None and scores.predicted is not None
    outcome, labels, control = schema.outcome, schema.treatment.levels, schema.control
    means, trial = scores.arm_means(), scores.people
    members = (trial.arm == np.arange(len(labels))[:, None]) * trial.weights / scores.design.chances
    lost = members * (scores.seen == 0)
    for arm in (arm for arm in range(len(labels)) if arm != control):
        for level, weights in outcome.quantities if lost[[arm, control]].any() else ():
            lower, upper = means.compare(outcome.difference(level), arm, control).limits()
            conclusion = "higher" if lower > 0 else "lower" if upper < 0 else "unclear"
            nearest = min(lower, upper, key=abs)
            low, high = (weights.min(), weights.max()) if outcome.levels else outcome.range
            for side, sign in ((arm, -1), (control, 1)):
                if share := lost[side].sum() / members[side].sum():
                    shift = sign * nearest / share
                    expected = np.average(weights @ scores.predicted[side], weights=lost[side])
                    possible = bool(low <= expected + shift <= high)
                    rows.append(
                        (labels[arm], level, conclusion, labels[side], share, shift, possible)
                    )
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame if frame["level"].notna().any() else frame.drop(columns="level")
