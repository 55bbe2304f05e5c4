"""What holds for every page, and what each kind of report must tell its reader."""

import io
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from pypdf import PdfReader
from support.page_support import Forget, tab, write_session
from support.toy_client import write_sessions
from support.view_support import MARKUP, write_scenario

import simulator
from simulator.wording.glossary import TERMS
from strategies.default import Default

pytestmark = pytest.mark.slow

AXE = "axe-core@4.14.1"
STRATEGY = "</title></td><script>alert(2)</script>" + "long" * 20
REPORTS = ("advice", "sweep", "league", "hostile")
EVERY_PAGE = (*REPORTS, "session", "index")
MARK_EXPLANATIONS = """document.querySelectorAll('.terms').forEach(
    list => list.replaceWith(`§${[...list.querySelectorAll('dt')].map(name => name.textContent).join('')}§`))"""
BACKGROUND = "getComputedStyle(document.body).backgroundColor"


def write_advice(folder):
    write_sessions(folder / "team/ann/-app", 12, 30, project="/home/ann/shop")
    write_sessions(folder / "team/bob/-app", 3, 30, threshold=150_000, first_day=12, project=f"/home/bob/{MARKUP}")
    simulator.advise(folder / "team", max_missed="100%", changed_on="2026-03-13", out=folder / "results", jobs=1)
    return folder / "results"


def write_sweep(folder):
    """The short cache is cheaper here, and the low threshold loses too much."""
    steps = '[[step]]\nuser = "Go."\ngenerate = { requests = 30, pause_scale = 0, tools = { edit = 50, agent = 0 } }'
    (folder / "busy.toml").write_text(f'scenario = 1\nsessions = 12\nprefix_tokens = 4000\nttl = "1h"\n{steps}')
    vary = {"auto_compact.threshold": "20k,144k,150k,155k,160k", "ttl": "5m,1h"}
    return simulator.sweep(folder / "busy.toml", vary, max_missed="1%", jobs=1)


def write_league(folder):
    return simulator.run(write_scenario(folder / "corpus", requests=60, window=50_000), "all", jobs=1)


def write_hostile(folder):
    write_scenario(folder / "corpus", MARKUP, sessions=2)
    write_scenario(folder / "corpus", "請求書 " + "x" * 150, window=1_000_000, requests=60, model="<script>m</script>")
    strategy = type(STRATEGY, (Default,), {})
    return simulator.sweep(folder / "corpus", {"restore.files": "1,2"}, strategy=strategy, baseline=strategy, jobs=1)


@pytest.fixture(scope="module")
def path_of(tmp_path_factory):
    @cache
    def written(name):
        folder = tmp_path_factory.mktemp(name)
        if name in REPORTS:
            simulator.report(globals()[f"write_{name}"](folder), out=folder / "page.html")
            return folder / "page.html"
        out = folder / ("page.html" if name == "session" else "pages")
        return simulator.view(write_session(folder / "corpus"), Forget, out=out, jobs=1)

    return written


@pytest.fixture(scope="module")
def axe():
    folder = Path(sys.prefix, AXE)
    if not (script := folder / "node_modules/axe-core/axe.min.js").exists():
        options = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        try:
            subprocess.run(["npm", "install", AXE, *options], check=True, timeout=120, capture_output=True)
        except (OSError, subprocess.SubprocessError):
            pytest.skip(f"npm could not install {AXE}")
    return script.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", EVERY_PAGE)
def test_nothing_scrolls_sideways_and_no_name_becomes_markup(browser, path_of, name):
    with tab(browser, path_of(name)) as page:
        for width in (320, 390, 600, 700, 800, 920, 1000, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("img[onerror]").count() == 0
        assert page.locator("script").count() == (0 if name in REPORTS else 2)


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 390)])
@pytest.mark.parametrize("name", ["advice", "league", "session", "index"])
def test_a_page_is_accessible_in_both_themes(browser, path_of, axe, name, theme, width):
    with tab(browser, path_of(name), width, color_scheme=theme) as page:
        if name == "session":
            for key in "nnn":
                page.keyboard.press(key)
        assert (int(re.search(r"\d+", page.evaluate(BACKGROUND))[0]) < 50) == (theme == "dark")
        page.evaluate(axe)
        violations = page.evaluate("axe.run({preload: false}).then(result => result.violations)")
        assert [(one["id"], one["nodes"][0]["html"][:200]) for one in violations] == []


@pytest.mark.parametrize("name", ["advice", "league"])
def test_a_printed_report_holds_every_heading_and_figure(browser, path_of, name):
    with tab(browser, path_of(name), color_scheme="dark") as page:
        wanted = page.locator("h2, h3, td:not([colspan])").all_inner_texts()
        printed = PdfReader(io.BytesIO(page.pdf(format="A4", margin=dict.fromkeys(("left", "right"), "1cm"))))
        text = (
            "".join("".join(sheet.extract_text() for sheet in printed.pages).split())
            .replace("ﬁ", "fi")
            .replace("ﬂ", "fl")
        )
        assert len(wanted) > 100
        assert [one for one in wanted if "".join(one.split()) not in text] == []


@pytest.mark.parametrize("width", [320, 700])
def test_every_figure_loads_with_legible_text(browser, path_of, width):
    with tab(browser, path_of("sweep"), width) as page:
        sizes = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
        assert len(sizes) == 7
        assert all(drawn_px > 0 and 96 / 72 * shown_px / drawn_px >= 1 for drawn_px, shown_px in sizes)


def test_names_stay_text_in_a_report(browser, path_of):
    with tab(browser, path_of("hostile")) as page:
        assert STRATEGY in page.inner_text("#comparison")
        assert MARKUP in page.inner_text("#sessions")
        assert "<script>m</script>" in page.inner_text("#trust")


def test_a_sweeps_box_and_table_agree_on_a_setting_within_the_limit_and_give_its_file(browser, path_of):
    with tab(browser, path_of("sweep")) as page:
        box, (picked,) = page.locator(".card.good"), page.locator("#comparison tbody.good").all()
        assert box.locator("h3").inner_text() == f"Recommended: {picked.locator('bdi').inner_text()}"
        assert float(picked.locator("[data-heading='Needs lost']").inner_text().rstrip("%")) <= 1
        assert "The limit on loss is 1%" in page.inner_text("#comparison")
        assert "over the limit" in page.locator("#comparison tbody", has_text="at 20k, 5-minute").inner_text()
        assert "add to ~/.claude/settings.json" in box.inner_text()
        assert json.loads(box.locator("pre").inner_text())["env"]["CLAUDE_CODE_PROMPT_CACHE_TTL"] == "5m"


def test_all_strategies_have_the_terminals_columns_and_marks_and_a_line_each(browser, path_of):
    with tab(browser, path_of("league")) as page:
        headings = set(page.locator("#comparison thead th").all_inner_texts())
        assert headings >= {"Cost", "Cache hits", "Stable prefix", "Compactions", "Waited", "Overflows", "Regret"}
        rows = {row.locator("bdi").inner_text(): row.inner_text() for row in page.locator("#comparison tbody").all()}
        assert len(rows) == page.locator("#comparison .about").count() == len(simulator.strategies())
        assert [name for name, text in rows.items() if "sees the future" in text] == ["Best in hindsight"]
        assert "! overflows or gives up" in rows["Never compact"]
        assert any("~ loses too much" in text for text in rows.values())


def test_advice_tells_a_lead_the_change_who_spent_what_and_why_each_setting_won_or_lost(browser, path_of):
    with tab(browser, path_of("advice")) as page:
        action = page.locator("#tried tbody.good bdi").first.inner_text()
        assert f"{action.lower()}, which would have saved $" in page.locator("#changes h3").first.inner_text()
        assert "of needs" in page.locator("#changes .card").first.inner_text()
        tried = page.locator("#tried table").first
        assert tried.locator("tbody").count() == tried.locator("small").count() > 3
        assert "each threshold" in page.get_attribute("#tried img", "alt")
        assert "shows in 3 of 3 sessions" in page.inner_text("#earlier")
        assert page.locator("#time .columns span").count() == 15
        assert all(name in page.inner_text("#spending") for name in ("ann", "bob", "shop", "Read"))
        assert "Mar 2026 · ann · shop" in page.inner_text("#sessions")
        assert "people, projects, tools" in page.inner_text("#disclosure")


@pytest.mark.parametrize("name", ["advice", "sweep"])
def test_a_report_has_no_jargon_and_explains_each_term_where_it_first_appears(browser, path_of, name):
    with tab(browser, path_of(name)) as page:
        page.evaluate("document.querySelectorAll('pre, code, nav, h2').forEach(one => one.remove())")
        text = page.inner_text("body")
        assert re.findall(r"\bttl\b|\bdefault\b|Summariser|\w_\w|`", text) == []
        page.evaluate(MARK_EXPLANATIONS)
        blocks, explained = page.inner_text("body").split("§"), set()
        for block, names in zip(blocks[::2], [*blocks[1::2], ""], strict=True):
            explained |= set(names.split(":"))
            assert {
                term.name for term in TERMS if re.search(rf"\b(?:{term.pattern})", block, re.IGNORECASE)
            } <= explained
        assert len(explained) > 10
