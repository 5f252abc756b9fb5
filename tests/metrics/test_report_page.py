"""The report in Chromium: five systems with 60-character names, on a phone and on A4."""

import base64
import json
import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from glhg_jax import compare
from tests.metrics.outputs import MARKUP, write_outputs

NAMES = [f"<b>{'W' * 56}{number}" for number in range(5)]
LABELS = [f"a problem type with a long name, number {number}" for number in range(15)]
A4_TEXT_WIDTH = 687  # 210 mm less the page's margins, in CSS pixels.
# The elements that leave the page, spill out of their own box or have tiny text.
UNREADABLE = """() => [...document.body.querySelectorAll("*")].filter((node) => {
  const box = node.getBoundingClientRect();
  const spills = node.clientWidth && node.scrollWidth > node.clientWidth + 1 && node.tagName != "SELECT";
  const tiny = parseFloat(getComputedStyle(node).fontSize) < 11;
  return box.width && (box.left < 0 || box.right > innerWidth + 0.5 || spills || tiny);
}).map((node) => node.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for number, name in enumerate(NAMES):
        write_outputs(folder / name / "test_replies.jsonl", 2 + number, 15, LABELS)
        rows = ({"step": step, "reply_nll": number + 1 / step} for step in range(1, 300))
        (folder / name / "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
    compare.main([*(str(folder / name) for name in NAMES), f"--html={folder}/report.html", "--samples=45"])
    return folder / "report.html"


@pytest.fixture(scope="module")
def page(report):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=chromium, env=dict(os.environ)).new_page(), []
        page.on("request", lambda request: request.url.startswith(("data:", report.as_uri())) or faults.append(request))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(report.as_uri())
        yield page
        assert not faults


def test_the_file_is_private_and_its_curves_differ(report):
    text = report.read_text()
    assert report.stat().st_mode & 0o077 == 0
    assert not any(part in text for part in ("<b>W", "://", "<script>"))
    chart = base64.b64decode(re.search(r'base64,([^"]+)', text)[1]).decode()
    assert re.findall(r"<!-- ([A-Z]) -->", chart) == list("ABCDE")
    assert len(set(re.findall(r"stroke: (#\w+); stroke-width: 1.5", chart))) == 5


@pytest.mark.parametrize(("media", "width"), [("print", A4_TEXT_WIDTH), ("screen", 390), ("screen", 760)])
def test_nothing_is_cut_off(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(UNREADABLE) == []
    expect(page.locator("#training .legend li")).to_have_text([f"{a} {b}" for a, b in zip("ABCDE", NAMES, strict=True)])
    cell = page.locator(".confusion td").first.bounding_box()
    assert cell["width"] == pytest.approx(cell["height"], abs=1.5)


def test_a_matrix_is_square_and_adds_up(page):
    page.emulate_media(media="screen")
    rows = page.locator(".confusion table").first.evaluate(
        "table => [...table.rows].slice(1).map((row) => [...row.cells].slice(1).map((cell) => +cell.textContent))"
    )
    assert len(rows) == len(rows[0]) == 14
    assert rows[-1][-1] == 45
    assert all(sum(line[:-1]) == line[-1] for line in [*rows, *zip(*rows, strict=True)])


def test_samples_and_breakdowns_can_be_browsed(page):
    page.emulate_media(media="screen")
    page.select_option("#score", "ppl")
    expect(page.locator("h3:visible").first).to_contain_text("Perplexity by strategy")
    page.click("#next")
    expect(page.locator("#count")).to_have_text("11 to 20 of 45")
    page.select_option("[name=strategy]", "question")
    expect(page.locator("#count")).to_have_text("1 to 10 of 15")
    page.fill("[name=words]", "PLACE 14-")
    expect(page.locator("article .situation")).to_have_text("situation 14")
    expect(page.locator("article .history")).to_contain_text(MARKUP)
    expect(page.locator("article .labels")).to_have_text(f"Turn: 3 · Strategy: question · Problem type: {LABELS[14]}")
    page.fill("[name=words]", "nowhere")
    expect(page.locator("#count")).to_have_text("No sample matches.")
    assert page.title() == "Comparison of 5 systems"
