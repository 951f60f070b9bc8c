"""How many of a cluster trial's rows are worth one independent person."""

from dataclasses import replace

import numpy as np

from trialfuse.inference.design import Design
from trialfuse.inference.intervals import Student
from trialfuse.inference.scores import Scores


def design_effect(scores: Scores) -> float:
    """Kish's ratio of variances, with clusters and without, for the arms' contrasts. It is taken
    from the intervals' widths, so that it allows for few clusters, and is at least one."""
    trial, arms = scores.trial, scores.design.arms

    def spread(design: Design) -> float:
        means = replace(scores, design=design).arm_means().estimate
        outputs = range(means.value.shape[1])
        contrasts = (means[arm, at] - means[0, at] for arm in range(1, arms) for at in outputs)
        return float(sum(np.ptp(Student.of(each).limits()) ** 2 for each in contrasts))

    extras = {role: values for role, values in trial.extras.items() if role != "cluster"}
    independent = spread(Design(replace(trial, extras=extras), arms))
    ratio = spread(scores.design) / independent if independent > 0 else 1.0
    return max(ratio, 1.0) if np.isfinite(ratio) else 1.0
