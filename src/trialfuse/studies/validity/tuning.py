"""The part of the validity study on which defaults are chosen. Nothing is reported from it."""

from trialfuse.studies.experiment import Study
from trialfuse.studies.validity.grid import HARD_TUNING, TUNING
from trialfuse.studies.validity.runs import scenario_experiments

STUDY = Study("validity-tuning", scenario_experiments(TUNING, HARD_TUNING))
