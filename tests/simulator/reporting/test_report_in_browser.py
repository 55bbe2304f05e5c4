import pytest
from support.view_support import MARKUP, write_scenario

import simulator
from strategies.default import Default

pytestmark = pytest.mark.slow

UNFOLD = "document.querySelectorAll('details').forEach(one => one.open = true)"
STRATEGY = "</title></td><script>alert(2)</script>" + "long" * 20


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    write_scenario(folder / "corpus", MARKUP, sessions=12)
    write_scenario(folder / "corpus", "請求書 " + "x" * 150, window=1_000_000, requests=60, model="<script>m</script>")
    strategies = [type(STRATEGY, (Default,), {}), "hindsight"]
    vary = {"auto_compact.threshold": "20k,30k"}
    swept = simulator.sweep(folder / "corpus", vary, strategy=strategies, baseline=strategies[0], jobs=1)
    simulator.report(swept, out=folder / "report.html")
    return (folder / "report.html").as_uri()


@pytest.mark.parametrize("width", [320, 375, 700, 800, 1280])
def test_the_page_fits_shows_names_as_text_and_fetches_nothing(browser, address, width):
    page = browser.new_page(viewport={"width": width, "height": 700}, offline=True, bypass_csp=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(address)
    assert page.locator("section > details[open]").count() == 0
    page.evaluate(UNFOLD)

    assert (requests, complaints) == ([address], [])
    assert page.locator("script, img[onerror]").count() == 0
    assert STRATEGY in page.title()
    assert f"{STRATEGY} threshold=20k" in page.inner_text("#comparison")
    assert MARKUP in page.inner_text("#sessions")
    assert "<script>m</script>" in page.inner_text("#assumptions")
    assert page.locator("h1").bounding_box()["y"] < 100
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize("width", [320, 375, 700, 1280])
def test_every_figure_loads_with_legible_text(browser, address, width):
    page = browser.new_page(viewport={"width": width, "height": 700}, offline=True)
    page.goto(address)
    page.evaluate(UNFOLD)
    sizes = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.width])")
    assert len(sizes) == 7
    for drawn_px, shown_px in sizes:
        assert drawn_px > 0
        assert 8 * 96 / 72 * shown_px / drawn_px >= 8  # Labels are drawn at 8 points.
