"""What the report, the notebook's view and the workbook say."""

import dataclasses
import html
import re
import subprocess
import sys

import openpyxl
import pytest

import trialfuse as tf
from trialfuse.analyses.summaries import Summaries
from trialfuse.caching import known
from trialfuse.cli.main import main


def words(markup):
    return html.unescape(re.sub(r"<[^>]*>", " ", markup)).replace("\u00a0", " ")


@pytest.fixture(scope="module")
def sim():
    return tf.simulate(observational_rows=500, trial_rows=80, covariates=2, relevant=2)


def test_the_page_opens_with_the_printed_answer(kind, fit_of, report_of):
    markup = report_of(kind).read_text(encoding="utf-8")
    opening = words(markup[: markup.index("</section>")])
    if kind != "awkward":  # whose control characters are spelled out
        assert all(paragraph in opening for paragraph in fit_of(kind).to_dict()["answer"])
    assert not re.search(r"\b(nan|None|inf)\b|[\x00-\x08\x0b-\x1f]", words(markup))
    for_clinicians = words(markup[markup.index("<body") : markup.index('id="diagnostics"')] + ">")
    assert kind == "awkward" or not re.search(r"`|\w=|(?<!\w)'\w", for_clinicians)
    assert ('id="levels"' in markup) == (kind in ("ordinal", "categorical", "awkward"))


def test_the_numbers_are_the_fits(fit_of, report_of):
    text = words(report_of("binary").read_text(encoding="utf-8"))
    for row in fit_of("binary").effects().query("measure == 'risk_difference'").itertuples():
        assert (
            f"{row.estimate * 100:+.1f} ({row.lower * 100:+.1f} to {row.upper * 100:+.1f})" in text
        )
    assert f"trialfuse {tf.__version__} (seed 0)" in text


def test_a_table_of_one_arm_claims_no_effect(report_of):
    text = words(report_of("untreated").read_text(encoding="utf-8"))
    assert "not estimable" in text


@pytest.mark.parametrize("name", ["binary", "tiny"])
def test_a_fit_without_rows_writes_the_same_page(name, fit_of, report_of, tmp_path):
    fit = fit_of(name)
    rowless = dataclasses.replace(fit, summaries=fit.summaries.completed().given(analysis=None))
    assert rowless.report(tmp_path / "r.html").read_bytes() == report_of(name).read_bytes()


def test_validation_is_run_unless_it_is_left_out_or_refused(sim, tmp_path):
    def written(fit, **options):
        return words(fit.report(tmp_path / "r.html", **options).read_text(encoding="utf-8"))

    fit = tf.fit(sim.observational, sim.trial, **sim.roles)
    assert "no cross-validation. It was not asked for." in written(fit, validate=False)
    assert not known(fit.summaries, "validation")
    rowless = dataclasses.replace(fit, summaries=fit.summaries.given(analysis=None))
    assert "holds no rows" in written(rowless)
    text = written(fit)
    for result in (fit.validate(), fit.sensitivity()):
        assert all(words(line) in text for line in result.to_dict()["answer"] if "`" not in line)


def test_a_failed_report_leaves_the_old_file(fit_of, tmp_path):
    path = tmp_path / "r.html"
    path.write_text("old")
    with pytest.raises(tf.InputError, match="holds no rows"):
        dataclasses.replace(fit_of("binary"), summaries=Summaries(fit_of("binary").record)).report(
            path
        )
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_no_ones_own_values_reach_the_page(sim, tmp_path):
    trial = sim.trial.copy()
    trial.loc[0, "x1"], trial.loc[1, "x1"] = 4.8765432, -4.7654321
    fit = tf.fit(sim.observational, trial, **sim.roles)
    text = words(fit.report(tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "By x1" in text
    assert not re.search(r"4\.876|4\.765|over.{1,12} to 4\.88|-4\.77 to", text)


def test_the_command_writes_a_report_and_never_over_a_table(sim, tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("registry.csv", "trial.csv")]
    for table, path in zip((sim.observational, sim.trial), paths, strict=True):
        table.to_csv(path, index=False)
    command = ["fit", *paths, "--treatment", sim.treatment, "--outcome", sim.outcome]
    command += ["--covariates", "all", "--report"]

    assert main([*command, paths[1]]) == 2
    assert "end its name in .html" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "absent" / "r.html")]) == 2
    assert main([*command, str(tmp_path / "r.html")]) == 0
    assert "The answer" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_demo_says_that_it_is_simulated_and_what_a_registry_buys(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "trialfuse-demo.html").read_text("utf-8")
    assert all(text in printed for text in ("SIMULATED", "trialfuse-demo.html"))
    assert "conflict with the trial" in page
    assert re.search("<h1>.*simulated patients", page)
    alone, fused = re.search(r"predicted benefit +([\d.]+) +([\d.]+)", printed).groups()
    assert float(fused) < float(alone) / 2


def test_a_fit_alone_imports_nothing_that_draws():
    code = "import sys, trialfuse.api.fit; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_notebooks_get_text_and_styles_that_stay_in_the_cell(fit_of):
    fit = fit_of("awkward")
    for result in (fit, fit.boundary, fit.boundary.posterior(draws=200)):
        markup = result._repr_html_()
        assert "<img" not in markup
        assert "&lt;img src=x" in markup
        assert "mathjax_ignore" in markup
        style = re.sub(r"@media[^{]*\{", "", markup.split("<style>")[1].split("</style>")[0])
        assert all(
            rule.strip().startswith(".trialfuse") for rule in re.findall(r"([^{}]+)\{", style)
        )


def test_the_terminal_gets_no_control_characters(fit_of):
    printed = str(fit_of("awkward"))
    assert "=1+1\\x1b[31m\\x07" in printed
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", printed)


def test_a_workbook_holds_text_and_exact_numbers_and_no_formula(fit_of, tmp_path):
    fit = fit_of("awkward")
    fit.to_excel(tmp_path / "results.xlsx")
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")

    assert book.sheetnames == list(fit.tables())
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} <= {"s", "n", "b"}
    assert {"=1+1\\x1b[31m\\x07", "_年龄 и возраст", "@mid</text>"} <= {
        cell.value for cell in cells
    }
    header, *rows = book["effects"].values
    estimates = [row[header.index("estimate")] for row in rows]
    assert estimates == pytest.approx(list(fit.effects()["estimate"]), rel=1e-14)
    with pytest.raises(tf.InputError, match=r"\.xlsx"):
        fit.to_excel(tmp_path / "results.csv")
