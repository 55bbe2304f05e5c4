"""The viewer, used as a reader would use it."""

import json
import re

import pytest
from support.claude_files import write_corpus
from support.page_support import HEBREW, HOSTILE, LINES, Forget, tab, write_session

import simulator

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    return write_session(tmp_path_factory.mktemp("session"))


@pytest.fixture
def page(browser, session):
    with tab(browser, simulator.view(session, Forget, out=session / "s.html", jobs=1)) as opened:
        yield opened


def dollars_in(texts):
    return [float(re.search(r"\$([\d.]+)", text)[1]) for text in texts]


def go_to(page, request):
    page.goto(f"{page.url.partition('#')[0]}#request={request}")
    page.wait_for_function(f"() => document.getElementById('position').textContent == 'Request {request}'")


def test_the_requests_of_every_kind_add_up_to_the_total(page, session):
    page.select_option("#listed", index=1)
    page.reload()
    assert page.locator("#table tbody tr").count() == 10
    page.pdf()  # Printing lays out the rest.
    costs_usd = dollars_in(page.locator("#table tbody [data-heading=Cost]").all_inner_texts())
    total_usd = simulator.run(session, Forget, jobs=1).runs["cost_usd"][0]
    assert sum(costs_usd) == pytest.approx(total_usd, abs=0.00005 * len(costs_usd))
    assert page.inner_text("#table tfoot [data-heading=Cost]") == f"${total_usd:.4f}"
    assert f"${total_usd:.2f}" in page.locator(".tiles").nth(1).inner_text()
    assert {"Request", "Summary", "Refetch", "Keep-warm"} == {
        text.split()[0] for text in page.locator("#table tbody a").all_inner_texts()
    }


def test_a_cache_miss_shows_under_the_request_that_had_it(page):
    go_to(page, 4)
    assert "Forget replaced the history" in page.inner_text(".side-1 .bill .refetch")
    assert page.locator(".side-1 .bill .turn .miss").count() == 0


def test_the_costliest_request_is_named_ranked_first_and_drawn_highest(page):
    assert "The costliest was request 3 of the main conversation, at $0.0585" in page.inner_text(
        "#findings"
    )  # 15,200 written, 100 of output.
    assert page.locator("#table tbody tr").first.locator("td").all_inner_texts()[1:] == [
        "15,200",
        "0%",
        "100",
        "$0.0585",
    ]
    tops = [float(top) for top in re.findall(r"V([\d.]+)", page.get_attribute(".bars.side-0", "d"))]
    assert tops.index(min(tops)) == 3
    page.click("#findings a")
    page.wait_for_selector("#position:text-is('Request 3')")
    assert "the cache expired in a pause of 67 min" in page.inner_text("section.side-0 .bill")


def test_a_lost_need_shows_its_lines_once_with_who_removed_them_and_their_cost(page):
    go_to(page, 4)
    assert "\n".join(LINES) in page.locator(".side-1 .wanted").all_inner_texts()
    shares_usd = re.findall(r"Forget had removed. Fetching it again cost \$([\d.]+)", page.inner_text(".side-1 .lost"))
    shares_usd += re.findall(r"leaves out \$([\d.]+) for a cache miss", page.inner_text(".side-1 .lost"))[:1]
    assert len(shares_usd) > 1
    assert sum(map(float, shares_usd)) == pytest.approx(*dollars_in([page.inner_text(".side-1 .refetch")]), abs=0.0002)


def test_the_keyboard_reaches_a_cut_without_a_summary_and_then_the_compaction(page):
    assert "cut without a summary" in page.inner_text("#legend")
    page.keyboard.press("n")
    assert page.inner_text("#position") == "Request 2"
    assert re.search(r"cut to \d+ by Forget", page.inner_text(".side-1 .cut"))
    for key in ("ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert "Forget summarised" in page.inner_text(".side-1 .actions")
    page.locator("section.side-0 .context summary", has_text="user message").press("Enter")
    assert page.inner_text("section.side-0 .context pre") == f"Tidy up. {HOSTILE}"


def test_reloading_and_going_back_return_to_the_same_place(page):
    def place():
        return page.inner_text("#position"), page.input_value("#conversation"), page.input_value("#request")

    page.keyboard.press("ArrowRight")
    page.reload()
    assert place() == ("Request 1", "0", "1")
    page.select_option("#conversation", index=1)
    page.reload()
    assert (place(), page.url.partition("#")[2]) == (("Request 0", "1", "0"), "agent=a1&request=0")
    page.go_back()
    page.wait_for_selector("#position:text-is('Request 1')")
    assert place() == ("Request 1", "0", "1")


def test_a_subagent_is_listed_with_its_task_and_cost(page):
    option = page.locator("#conversation option").nth(1).text_content()
    assert option.startswith("$0.01, 1 request") and "Count the files" in option


def test_a_result_shows_its_image_and_sets_its_text_from_the_right(page):
    go_to(page, 2)
    page.locator("section.side-0 .context summary", has_text="with an image").click()
    page.wait_for_function("() => document.images[0]?.naturalWidth == 30")
    text = page.locator("section.side-0 .context pre")
    gap_px = text.evaluate("""pre => {
        const first = new Range();
        first.setStart(pre.firstChild, 0);
        first.setEnd(pre.firstChild, 1);
        return pre.getBoundingClientRect().right - first.getBoundingClientRect().right;
    }""")
    assert (text.inner_text(), gap_px < 20) == (HEBREW, True)


def test_the_index_sorts_searches_and_keeps_both_across_a_visit(browser, tmp_path):
    write_session(write_corpus(tmp_path / "corpus", 3))
    with tab(browser, simulator.view(tmp_path / "corpus", out=tmp_path / "pages", jobs=1)) as page:
        ids = page.locator("tbody small")
        assert ids.all_inner_texts() == ["s", "s2", "s1", "s0"]
        page.get_by_role("button", name="Cost").press("Enter")
        page.fill("#search", "PARSER 2026-03")
        assert ids.all_inner_texts() == ["s0", "s1", "s2"]
        page.locator("tbody a").nth(1).click()
        page.wait_for_selector(".kicker:has-text('Session s1')")
        page.go_back()
        assert (ids.all_inner_texts(), page.input_value("#search")) == (["s0", "s1", "s2"], "PARSER 2026-03")


def test_a_session_of_20000_requests_lays_out_only_what_is_looked_at(browser, tmp_path):
    messages = [{"role": "user", "content": "Count."}]
    for number in range(20_000):
        messages += [{"role": "assistant", "content": str(number)}, {"role": "user", "content": "Next."}]
    (tmp_path / "s.json").write_text(json.dumps({"model": "claude-sonnet-4-6", "messages": messages}))
    path = simulator.view(tmp_path / "s.json", out=tmp_path / "s.html", jobs=1)
    with tab(browser, path) as page:
        page.locator("#request").press("End")
        assert page.inner_text("#position") == "Request 19999"
        assert "39,999 blocks" in page.inner_text(".context h3")
        assert page.locator("*").count() < 1000 and path.stat().st_size < 10_000_000
        page.locator("#chart").click(position={"x": 40, "y": 50})
        assert page.inner_text("#position") == "Request 0"
