"""The `demo` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from trialfuse.cli.common import emit
from trialfuse.cli.outputs import Writes
from trialfuse.files import REPORT_ENDINGS

if TYPE_CHECKING:
    from trialfuse.api.fit import Fit
    from trialfuse.simulation.simulate import Simulation

_STORY = (
    "Do steroids help in sepsis? These patients are SIMULATED, so the truth is known, and nothing"
    " here is evidence about real steroids. Each of two hospitals has a registry of {registry:,}"
    " patients, in which doctors chose who got steroids, and a randomized trial of {trial:,}."
)
_CASES = {
    "A sound registry: everything that guided the doctors was recorded": 0.0,
    "A confounded registry: doctors also went by a severity that nobody recorded": 1.5,
}
_LESSON = (
    "As a rule a registry buys much for predictions and targeting, a little for the average"
    " effect, and more for that if you can vouch for a bound on its bias (--max-bias). This is one"
    " draw of patients; --seed gives another."
)
_WORDS: dict[str, Any] = {
    "title": "Steroids in sepsis: a demonstration on simulated patients",
    "labels": {
        "steroids": {"no": "usual care", "yes": "steroid treatment"},
        "died": "death",
        "systolic_bp": "systolic pressure",
        "bmi": "body-mass index",
    },
    "units": {"age": "years", "systolic_bp": "mmHg", "lactate": "mmol/L", "temperature": "°C"},
}
_REGISTRY_ROWS, _TRIAL_ROWS, _NEW_ROWS = 20_000, 600, 5_000
_BUDGET, _BOUND = 0.3, 0.01
_BY_AGE = (
    0.25  # log odds a decade: steroids help the young most, so targeting has something to find
)


def _purchases(data: "Simulation", alone: "Fit", both: "Fit", people: Any) -> str:
    """What the registry buys, against the truth for new `people`."""
    import pandas as pd

    from trialfuse.report.layout import table

    risks = {arm: data.truth.mean(people, arm) for arm in ("no", "yes")}
    gains, treated = risks["no"] - risks["yes"], round(_BUDGET * len(people))
    possible = gains.nlargest(treated).mean() - gains.mean()

    def figures(found: "Fit", estimator: str) -> list[str]:
        benefits = -found.benefit(people)["estimate"]
        errors = found.predict(people, do="no")["estimate"] - risks["no"], benefits - gains
        gained = gains[benefits.nlargest(treated).index].mean() - gains.mean()
        effect = found.effects().set_index("estimator").loc[estimator].iloc[0]
        return [
            *(f"{100 * (error**2).mean() ** 0.5:.1f}" for error in errors),
            f"{gained / possible:.0%}",
            f"{100 * (effect['upper'] - effect['lower']):.1f}",
        ]

    averaged = both.summaries.sensitivity.lines[0].averaged
    assert averaged is not None
    lower, upper = averaged.within(_BOUND)[1:]
    columns = {
        "": [
            "Typical error of a patient's predicted risk",
            "Typical error of a patient's predicted benefit",
            f"Share of the possible gain from choosing {_BUDGET:.0%} to treat",
            "Width of the average effect's 95% interval",
            f"The same, vouching for a bias of at most {100 * _BOUND:g} point",
        ],
        "trial alone": [*figures(alone, "anchored"), ""],
        "with the registry": [*figures(both, "fused"), f"{100 * (upper - lower):.1f}"],
    }
    return table("What the registry buys, in percentage points", pd.DataFrame(columns))


def demo(
    *, seed: int = 0, report: Annotated[Path, Writes(*REPORT_ENDINGS)] = Path("trialfuse-demo.html")
) -> None:
    """See two analyses of simulated data: a sound registry and a confounded one.

    Parameters
    ----------
    seed
        Another seed gives other patients.
    report
        The HTML file for the report of the second analysis.
    """
    from trialfuse.api.fit import fit
    from trialfuse.report.answer import answer
    from trialfuse.report.layout import WIDTH, page, paragraph, plain
    from trialfuse.simulation.simulate import simulate

    emit(paragraph(_STORY.format(registry=_REGISTRY_ROWS, trial=_TRIAL_ROWS)))
    for number, (title, confounding) in enumerate(_CASES.items(), start=1):
        data = simulate(
            "sepsis",
            observational_rows=_REGISTRY_ROWS + _NEW_ROWS,
            trial_rows=_TRIAL_ROWS,
            seed=seed,
            confounding=confounding,
            modification=_BY_AGE,
        )
        registry, people = data.observational[:_REGISTRY_ROWS], data.observational[_REGISTRY_ROWS:]
        found = fit(registry, data.trial, **data.roles, better="lower", **_WORDS)
        sections = [
            f"\n{number}. {title}\n{'=' * WIDTH}",
            *map(paragraph, answer(found.record, found.summaries.modifiers)),
            f"The true effect: {100 * data.truth.effect:+.1f} percentage points, most in the young"
            f"\nVerdict: {found.record.verdict.label}",
        ]
        if not confounding:
            alone = fit(None, data.trial, **data.roles)
            sections += [_purchases(data, alone, found, people), paragraph(_LESSON)]
        emit(page(sections))
    emit(f"\nThe report of the second analysis is in {plain(found.report(report))}.")
