"""Plots draw the fit's own numbers, and leave matplotlib as they found it."""

import io

import matplotlib as mpl
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib._pylab_helpers import Gcf
from matplotlib.figure import Figure

import trialfuse as tf
from trialfuse.report.drawing import inches, shortened, told_apart


def test_every_plot_is_a_figure_whatever_the_names_and_the_users_settings(fit_of):
    fit = fit_of("awkward")
    posterior = fit.boundary.posterior(draws=200)
    methods = [getattr(fit, name) for name in dir(fit) if name.startswith("plot_")]
    methods[methods.index(fit.plot_survival)] = fit_of("designed").plot_survival
    methods += [fit.boundary.plot_inclusion, posterior.plot_trace, posterior.plot_posterior]
    assert len(methods) >= 13
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        before, open_figures = dict(mpl.rcParams), Gcf.get_num_fig_managers()
        figures = [method() for method in methods]
        assert (dict(mpl.rcParams), Gcf.get_num_fig_managers()) == (before, open_figures)
    assert all(isinstance(figure, Figure) and figure.axes for figure in figures)
    assert "cost $ in $ \\frac{" in figures[-1]._repr_svg_()


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_saved_svg_keeps_text_as_text(fit_of):
    saved = io.StringIO()
    fit_of("awkward").plot_inclusion().savefig(saved, format="svg")
    assert ">_年龄 и возраст</text>" in saved.getvalue()


@pytest.mark.parametrize(("name", "factor"), [("binary", 100), ("ordinal", 1), ("continuous", 1)])
def test_the_forest_draws_the_effects(name, factor, fit_of):
    fit = fit_of(name)
    effects = fit.effects()
    headline = effects[effects["measure"] == effects["measure"][0]]
    for axes, (_, rows) in zip(fit.plot_effects().axes, headline.groupby("arm"), strict=True):
        drawn = np.concatenate([line.get_xdata() for line in axes.lines[1:]])
        assert drawn == pytest.approx(factor * rows[["lower", "upper", "estimate"]].values.ravel())


def test_levels_are_stacked_in_order(fit_of):
    fit = fit_of("ordinal")
    widths = [bar.get_width() for bar in fit.plot_levels().axes[0].patches]
    anchored = fit.arm_means.query("estimator == 'anchored'")
    assert widths == pytest.approx(list(100 * anchored["estimate"]))


@pytest.mark.parametrize("name", ["binary", "table"])
def test_hypotheses_are_drawn_with_their_own_priors(name, fit_of):
    widths = [bar.get_width() for bar in fit_of(name).plot_hypotheses().axes[0].patches]
    assert (sum(widths[::2]), sum(widths[1::2])) == pytest.approx((1, 1))


def test_any_covariate_can_be_asked_for(fit_of):
    assert [axes.get_xlabel() for axes in fit_of("binary").plot_curves("x3").axes] == ["x3"]
    assert [axes.get_xlabel() for axes in fit_of("binary").plot_modifiers().axes] == ["x1"]


def test_what_cannot_be_plotted_is_refused(fit_of):
    with pytest.raises(tf.InputError, match="'age' is not among"):
        fit_of("binary").plot_curves("age")
    with pytest.raises(tf.InputError, match="has no levels"):
        fit_of("continuous").plot_levels()
    with pytest.raises(tf.InputError, match="two groups of 20"):
        fit_of("tiny").plot_subgroups()
    with pytest.raises(tf.InputError, match="`terms`"):
        fit_of("binary").boundary.posterior(draws=200).plot_trace("age")


def test_long_names_keep_the_words_that_differ():
    names = [
        f"treatment_group = {drug} given by mouth, alone" for drug in ("zidovudine", "didanosine")
    ]
    first, second, short = told_apart([*names, "By lot"], 1.9)
    assert ["zidovudine" in first, "didanosine" in second, short] == [True, True, "By lot"]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.text("ab ", max_size=4), min_size=2, max_size=5, unique=True))
def test_names_that_differ_in_the_middle_are_told_apart(middles):
    shown = told_apart([f"{'x' * 40}{middle}{'y' * 40}" for middle in middles], 1.5)
    assert len(set(shown)) == len(middles)
    assert max(map(inches, shown)) <= 1.5


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(max_size=300))
def test_any_label_is_made_to_fit(text):
    label = shortened(text, 1.5)
    assert inches(label) <= 1.5
    assert not any(ord(letter) < 32 for letter in label)
