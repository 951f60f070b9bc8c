"""The `demo` command."""

from pathlib import Path
from typing import Annotated

from trialfuse.cli.common import emit
from trialfuse.cli.outputs import Writes
from trialfuse.files import REPORT_ENDINGS

_STORY = (
    "Do steroids help in sepsis? Each of two hospitals has a registry of {registry:,} patients, in"
    " which doctors chose who got steroids, and a randomized trial of {trial:,}. Both are simulated"
    " here, so the truth is known."
)
_CASES = {
    "A sound registry: everything that guided the doctors was recorded": 0.0,
    "A confounded registry: doctors also went by a severity that nobody recorded": 1.5,
}
_REGISTRY_ROWS, _TRIAL_ROWS = 20_000, 1_500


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
    from trialfuse.report.benefit_text import answer
    from trialfuse.report.layout import WIDTH, page, paragraph, plain, table
    from trialfuse.simulation.simulate import simulate

    emit(paragraph(_STORY.format(registry=_REGISTRY_ROWS, trial=_TRIAL_ROWS)))
    for number, (title, confounding) in enumerate(_CASES.items(), start=1):
        data = simulate(
            "sepsis",
            observational_rows=_REGISTRY_ROWS,
            trial_rows=_TRIAL_ROWS,
            seed=seed,
            confounding=confounding,
        )
        found = fit(data.observational, data.trial, **data.roles, better="lower")
        effects = found.effects().query("measure == 'risk_difference'")
        shown = effects[["estimator", "estimate", "lower", "upper"]]
        heading = f"Change in the risk of death (the truth is {data.truth.effect:.3f})"
        sections = [
            f"\n{number}. {title}\n{'=' * WIDTH}",
            *map(paragraph, answer(found.record, found.summaries.modifiers)),
            table(heading, shown, estimate=3, lower=3, upper=3),
            f"Verdict: {found.record.verdict.label}",
        ]
        emit(page(sections))
    emit(f"\nThe report of the second analysis is in {plain(found.report(report))}.")
