"""Steroids in sepsis: the thesis's story in clinical units. All of its numbers are made up."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Label
from trialfuse.simulation.laws import Law, Ordered
from trialfuse.simulation.model import Columns, Hidden, IndexModel, Values
from trialfuse.simulation.settings import number

if TYPE_CHECKING:
    from trialfuse.graph.graph import Graph

_NO_YES = ("no", "yes")
_COLUMNS: Columns = {
    "age": (),  # years
    "sex": ("female", "male"),
    "bmi": (),  # kg/m²
    "smoker": _NO_YES,
    "diabetes": _NO_YES,
    "systolic_bp": (),  # mmHg
    "lactate": (),  # mmol/L
    "temperature": (),  # °C
}
# Log odds per unit, measured from a typical patient.
_TYPICAL = {"age": 66, "systolic_bp": 100, "lactate": 2.5}
_ON_STEROIDS = {"smoker": 0.6, "diabetes": -0.4, "systolic_bp": -0.03, "lactate": 0.2}
_ON_DEATH = {"age": 0.04, "diabetes": 0.5, "systolic_bp": -0.03, "lactate": 0.3}
_AMONG_COVARIATES = [("age", "diabetes"), ("bmi", "diabetes"), ("systolic_bp", "lactate")]


@dataclass(frozen=True, kw_only=True)
class Sepsis(IndexModel):
    """Doctors give steroids to the sicker patients, so the crude comparison misleads.

    A severity that nobody recorded raises the log odds of steroids and of death by
    `confounding` for each standard deviation. `modification` is added to the `effect`, in log
    odds, for each decade of age over 66.
    """

    confounding: float = number(0.0, -5, 5)
    effect: float = number(-0.5)
    modification: float = number(0.0, -5, 5)

    @property
    def treatment_name(self) -> str:
        return "steroids"

    @property
    def outcome_name(self) -> str:
        return "died"

    @property
    def arm_labels(self) -> tuple[Label, ...]:
        return _NO_YES

    @property
    def columns(self) -> Columns:
        return _COLUMNS

    @property
    def law(self) -> Law:
        return Ordered("binary", _NO_YES)

    def causal_graph(self) -> "Graph":
        directed = [(name, "steroids") for name in _ON_STEROIDS]
        directed += [(name, "died") for name in _ON_DEATH]
        bidirected = [("steroids", "died")] if self.confounding else []
        return self.graph_with(directed + _AMONG_COVARIATES, bidirected)

    def covariates_from(self, normals: Floats) -> Values:
        normal = dict(zip(_COLUMNS, normals, strict=True))
        age = np.clip(66 + 13 * normal["age"], 18, 99).round()
        bmi = (27 * np.exp(0.18 * normal["bmi"])).round(1)
        pressure = np.clip(100 + 18 * normal["systolic_bp"], 45, None).round()
        lactate = 2.3 * np.exp(0.5 * normal["lactate"] - 0.01 * (pressure - 100))
        return {
            "age": age,
            "sex": 1.0 * (normal["sex"] > -0.1),
            "bmi": bmi,
            "smoker": 1.0 * (normal["smoker"] > 0.75),
            "diabetes": 1.0 * (normal["diabetes"] + 0.015 * (age - 66) + 0.06 * (bmi - 27) > 0.65),
            "systolic_bp": pressure,
            "lactate": lactate.round(1),
            "temperature": (38.2 + 0.9 * normal["temperature"]).round(1),
        }

    def preference(self, values: Values) -> Floats:
        return _log_odds(_ON_STEROIDS, values) - 0.4

    def location(self, values: Values, arms: Ints, in_trial: bool) -> Floats:
        effect = self.effect + self.modification * (values["age"] - _TYPICAL["age"]) / 10
        return _log_odds(_ON_DEATH, values) - 0.9 + effect * arms

    def hidden(self, values: Values) -> Hidden:
        return Hidden(outcome=abs(self.confounding), shared=self.confounding)


def _log_odds(slopes: dict[str, float], values: Values) -> Floats:
    terms = [slope * (values[name] - _TYPICAL.get(name, 0)) for name, slope in slopes.items()]
    return np.sum(terms, axis=0)
