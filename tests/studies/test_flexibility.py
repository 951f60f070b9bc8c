"""The flexibility study's truths, against the outcomes that it draws."""

import numpy as np
import pytest

from trialfuse.studies.flexibility.tables import draw_tables


@pytest.mark.parametrize("family", ["continuous", "ordinal"])
@pytest.mark.parametrize("design", ["nie_wager_b", "steps"])
def test_the_true_means_are_those_of_the_trial(design, family):
    drawn = [draw_tables(seed, design, family, 1.0, 200) for seed in range(40)]
    gaps = np.array(
        [each.trial.groupby("treated")["y"].mean() - each.means.mean(axis=1) for each in drawn]
    )
    assert np.all(np.abs(gaps.mean(axis=0)) < 4 * gaps.std(axis=0) / np.sqrt(40))


def test_only_the_confounded_registry_is_biased():
    """Its treatment is otherwise random, so the arms' difference is the effect."""
    for confounding, bias in ((0.0, 0.0), (1.0, 0.5)):
        drawn = draw_tables(0, "nie_wager_b", "continuous", confounding, 100_000)
        x = drawn.registry
        effect = (x["x0"] + np.logaddexp(0, x["x1"])).mean()
        difference = x.groupby("treated")["y"].mean().diff().iloc[1]
        assert difference - effect == pytest.approx(bias, abs=0.05)


def test_the_rival_learns_a_product():
    pytest.importorskip("lightgbm")
    from trialfuse.studies.flexibility.rival import boosted_rival

    drawn = draw_tables(0, "confounding_product", "continuous", 0.0, 3000, 4)
    found = boosted_rival(drawn.registry, drawn.trial, drawn.people)
    assert np.sqrt(np.mean((found.means - drawn.means) ** 2)) < 0.45  # no sum of curves beats 0.5
