"""The report in headless Chromium."""

import re
import shutil

import pytest
from report.conftest import competing_people

from trialfuse.report.drawing import BLUE

# Everything that a reader would see cut off, run together or too small.
FAULTS = """() => {
  const faults = [], box = (element) => element.getBoundingClientRect();
  for (const folded of document.querySelectorAll("details")) folded.open = true;
  const width = document.documentElement.clientWidth;
  for (const element of document.querySelectorAll("body *:not(svg *)")) {
    const spills = element.clientWidth && element.scrollWidth > element.clientWidth + 1;
    if (spills || box(element).left < 0 || box(element).right > width + 0.5)
      faults.push(`spills: ${element.tagName} ${element.textContent.slice(0, 40)}`);
  }
  for (const svg of document.querySelectorAll("svg")) {
    const frame = box(svg), texts = [...svg.querySelectorAll("text")];
    texts.forEach((text, place) => {
      const a = box(text), name = text.textContent;
      if (a.left < frame.left - 1 || a.right > frame.right + 1
          || a.top < frame.top - 1 || a.bottom > frame.bottom + 1) faults.push(`clipped: ${name}`);
      const size = parseFloat(getComputedStyle(text).fontSize) * svg.getScreenCTM().a;
      if (size < 10) faults.push(`small: ${name}`);
      for (const other of texts.slice(place + 1)) {
        const b = box(other);
        if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 0.4 * size)
          faults.push(`collides: ${name} | ${other.textContent}`);
      }
    });
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    opened = browser.new_page()
    yield opened
    opened.close()


def test_the_page_is_quiet_and_whole_on_a_phone_and_a_desktop(kind, report_of, page):
    path, events, requests = report_of(kind), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: events.append(str(happening)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    assert (events, requests) == ([], [path.as_uri()])
    assert path.stat().st_size < 2_000_000
    assert page.locator("svg").count() >= 5
    for width in (360, 768, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FAULTS) == [], width


def test_the_search_for_faults_finds_them(report_of, page):
    page.goto(report_of("binary").as_uri())
    page.evaluate("""() => {
      document.querySelector("table").style.width = "3000px";
      document.querySelector("svg text").textContent = "long ".repeat(40);
      document.querySelectorAll("svg")[1].style.width = "100px";
    }""")
    found = {fault.split(":")[0] for fault in page.evaluate(FAULTS)}
    assert found == {"spills", "clipped", "collides", "small"}


def test_names_stay_text(report_of, page):
    page.goto(report_of("awkward").as_uri())
    assert page.title() == "The effect of _治疗 $x$ on </title><b>结果"
    assert page.locator("img, script").count() == 0
    assert '<img src=x onerror="alert(1)">' in page.inner_text("#covariates")
    labels = page.locator("svg text").all_text_contents()
    for name in (
        "cost $ in $ \\frac{",
        "_年龄 и возраст",
        "_治疗 $x$ = 1",
        "_low $",
        "@mid</text>",
    ):
        assert name in labels
    assert "=1+1\\x1b[31m\\x07" in labels


def test_plots_are_described_and_links_lead_somewhere(report_of, page):
    page.goto(report_of("ordinal").as_uri())
    assert page.evaluate("""() => {
      const all = (selector) => [...document.querySelectorAll(selector)];
      const ids = all("[id]").map((element) => element.id);
      return [
        all("svg").every((svg) => svg.closest("[role=img]").ariaLabel.length > 25),
        all("a").every((link) => document.getElementById(link.hash.slice(1))),
        new Set(ids).size == ids.length,
      ];
    }""") == [True, True, True]


def test_a_kind_of_person_is_looked_up_without_a_script(fit_of, report_of, page):
    kinds = fit_of("binary").summaries.kinds
    page.goto(report_of("binary").as_uri())
    shown, menus = page.locator(".lookup tbody tr:visible"), page.locator(".lookup select").all()
    assert 1 < shown.count() < len(kinds.places)
    for menu, place in zip(menus, kinds.places[-1], strict=True):
        menu.select_option(index=int(place) + 1)
    assert shown.count() == 1
    assert f"{100 * kinds.means[1, -1, 0]:.1f}%" in shown.inner_text()
    for menu in menus:
        menu.select_option("any")
    assert shown.count() == len(kinds.places)


def test_competing_causes_and_several_sources_read_in_the_users_words(report_of, page):
    page.goto(report_of("competing").as_uri())
    assert page.title() == "The effect of surgery on the time to death"
    trial, rows = competing_people(200, 0), page.locator("#effects table").first.locator("tbody tr")
    deaths = [int(row.locator("td").nth(1).inner_text()) for row in rows.all()]
    assert deaths == list(trial[trial["END"] == 1].groupby("DRUG").size())
    assert "If state is frail, give surgery" in page.inner_text("#policy")
    page.evaluate("document.querySelector('#diagnostics').remove()")
    assert not re.search(r"\b(BORN|FRAIL|DRUG|TIME|END|1,9\d\d)\b", page.text_content("main"))


def test_rules_that_the_policy_beats_lie_left_of_it(fit_of, report_of, page):
    page.goto(report_of("competing").as_uri())
    plot = page.locator("#policy figure svg").first
    line = plot.locator("path[style*=stroke-dasharray]").bounding_box()
    marks = [mark.bounding_box()["x"] for mark in plot.locator(f"use[style*={BLUE!r} i]").all()]
    gains = fit_of("competing").policy(0.01, 0.4, 1).value["gain"][1:]
    assert [x < line["x"] for x in marks] == list(gains > 0) == [True] * 3


def test_long_arms_are_told_apart_in_every_plot(report_of, page):
    page.goto(report_of("continuous").as_uri())
    plots = [plot.locator("text").all_text_contents() for plot in page.locator("svg").all()]
    shortened = [[text for text in texts if "…" in text] for texts in plots]
    assert any(shortened) and all(len(set(texts)) == len(texts) for texts in shortened)


def test_the_page_prints(report_of, page):
    page.goto(report_of("ordinal").as_uri())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 less its margins
    assert [fault for fault in page.evaluate(FAULTS) if not fault.startswith("small")] == []
    assert 3 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 16
