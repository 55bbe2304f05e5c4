"""What is drawn equals the tables."""

import io
import json
import re
from itertools import pairwise, product
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from support.view_support import MARKUP, handmade, write_scenario

import simulator
from simulator import UsageError, plots
from strategies.default import Default

THRESHOLD = "auto_compact.threshold"
ONE_RUN = (plots.token_curve, plots.cache_tokens, plots.timeline)
MANY_RUNS = (plots.strategy_curves, plots.prefix_stability, plots.pareto, plots.miss_causes)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_scenario(write_scenario(tmp_path_factory.mktemp("corpus"), requests=50), "short", requests=12)


@pytest.fixture(scope="module")
def results(corpus):
    return simulator.run(
        corpus,
        ["default", "mask", "none", "hindsight"],
        params={f"default.{THRESHOLD}": "24k", "default.restore.files": 0},
        jobs=1,
    )


@pytest.fixture(scope="module")
def swept(corpus):
    return simulator.sweep(corpus, {THRESHOLD: "30k,24k,40k", "ttl": "5m,1h"}, jobs=1)


def rows_of(results, table, run=0):
    return results.table(table).filter(run_id=results.runs["run_id"][run], session_id="work")


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def bands_of(figure, positions):
    """Each named band's thickness at each position, read off its outline."""
    bands = {}
    for name, area in zip(legend_of(figure), figure.axes[0].collections, strict=False):
        corners = area.get_paths()[0].vertices
        levels = [(min(a[0], b[0]), max(a[0], b[0]), a[1]) for a, b in pairwise(corners)]
        bands[name] = [np.ptp([y for left, right, y in levels if left < x < right]) for x in positions]
    return bands


def events_of(figure):
    strip = figure.axes[1]
    names = [label.get_text() for label in strip.get_yticklabels()]
    return {name: list(line.get_xdata()) for name, line in zip(names, strip.lines, strict=True)}


def texts_of(figure):
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return " ".join(node.text or "" for node in ElementTree.fromstring(buffer.getvalue()).findall(".//{*}text"))


def test_the_token_curve_stacks_the_prompt_and_marks_what_happened(results):
    figure, requests = plots.token_curve(results), rows_of(results, "requests")
    turns = requests.filter(kind="turn")
    bands = bands_of(figure, turns["index"])
    assert np.sum(list(bands.values()), axis=0) == pytest.approx(turns["prompt_tokens"].to_list())
    for name, column in {
        "tool results": "tool_result",
        "summary": "summary",
        "instructions and tools": "prefix",
    }.items():
        assert bands[name] == pytest.approx(turns[f"{column}_tokens"].to_list())
    assert set(figure.axes[0].lines[0].get_ydata()) == {24_000}
    events = events_of(figure)
    assert events["compaction"] == rows_of(results, "compactions").filter("summarised", "ok")["index"].to_list()
    assert events["cache miss: compaction"] == requests.filter(miss_cause="compaction")["index"].to_list()
    assert events["lost need"] == sorted(set(rows_of(results, "needs").filter(met=False)["index"]))


def test_cache_tokens_has_a_bar_for_every_billed_request(results):
    figure, requests = plots.cache_tokens(results, "work.toml", "default"), rows_of(results, "requests")
    bands = bands_of(figure, range(requests.height))
    assert bands["read from the cache"] == requests["cache_read_tokens"].to_list()
    assert bands["written to the cache"] == requests["cache_write_tokens"].to_list()
    assert np.sum(list(bands.values()), axis=0).tolist() == requests["prompt_tokens"].to_list()
    assert events_of(figure)["summary call"] == (requests["kind"] == "summary").arg_true().to_list()


@pytest.mark.parametrize("is_overlaid", [True, False])
def test_strategy_curves_are_each_runs_prompts(results, swept, is_overlaid):
    source = results if is_overlaid else swept
    figure = plots.strategy_curves(source, "wo")
    drawn = [list(line.get_ydata()) for axes in figure.axes for line in axes.lines]
    turns = (rows_of(source, "requests", run).filter(kind="turn") for run in range(source.runs.height))
    assert sorted(drawn) == sorted(own["prompt_tokens"].to_list() for own in turns)
    assert len(figure.axes) == (1 if is_overlaid else 7)


def test_prefix_stability_dips_only_where_the_prompt_was_edited(corpus):
    unfetched = simulator.run(corpus, ["mask", "none"], refetch=False, jobs=1)
    masked, untouched = (axes.patches[0].get_data().values for axes in plots.prefix_stability(unfetched).axes)
    later = rows_of(unfetched, "requests")[1:]
    assert masked == pytest.approx((later["stable_prefix_tokens"] / later["previous_prompt_tokens"]).to_list())
    assert masked.min() < 1 == untouched.min()


def test_sweep_curves_draw_the_comparison_and_its_paired_intervals(swept):
    figure, table = plots.sweep_curves(swept), swept.table("comparison")
    own, baseline = table.filter(ttl="5m").sort(THRESHOLD), table.filter("baseline")
    assert legend_of(figure)[:3] == ["5-minute cache", "1-hour cache", "best, but not proved"]
    for axes, metric in zip(figure.axes, ("cost_usd", "loss", "cache_hit_rate", "compactions"), strict=True):
        assert axes.lines[0].get_xydata().tolist() == [list(row) for row in own.select(THRESHOLD, metric).rows()]
        assert axes.lines[-1].get_ydata()[0] == baseline[metric][0]
    corners = figure.axes[0].collections[0].get_paths()[0].vertices
    for x, low, high in own.select(THRESHOLD, "cost_ratio_low", "cost_ratio_high").rows():
        ends = corners[corners[:, 0] == x, 1] / baseline["cost_usd"][0]
        assert (ends.min(), ends.max()) == pytest.approx((low, high))


def test_pareto_draws_every_run_and_joins_the_front(results):
    figure, table = plots.pareto(results), simulator.compare(results)
    front, *markers = (list(map(tuple, line.get_xydata())) for line in figure.axes[0].lines)
    points = table.select("loss", "cost_usd")
    assert front == sorted(points.filter(table["pareto"]).rows())
    markers.pop()  # The line of the limit.
    by_kind = dict(zip(legend_of(figure), markers, strict=False))
    assert by_kind["sees the future"] == points.filter(table["strategy"] == "hindsight").rows()
    assert {point for own in markers for point in own} == set(points.rows())


def test_pareto_names_an_outlier_instead_of_squeezing_the_rest():
    runs = {f"run{n}": {"cost": [10 + n]} for n in range(10)} | {"dear": {"cost": [500]}}
    figure = plots.pareto(handmade(runs))
    assert "Off the scale: dear ($500.00)." in texts_of(figure)
    assert figure.axes[0].get_ylim()[1] < 25


def test_miss_causes_add_up_the_missed_tokens(results):
    figure = plots.miss_causes(results, ["mask", "none"])
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    bars = dict(zip(legend_of(figure), figure.axes[0].containers, strict=True))
    masked = results.requests.filter(run_id=results.runs["run_id"][1])
    assert names == ["none", "mask"]
    assert [bar.get_width() for bar in bars["edit"]] == [0, masked.filter(miss_cause="edit")["missed_tokens"].sum()]
    assert sum(own[1].get_width() for own in bars.values()) == masked["missed_tokens"].sum()


def test_the_timeline_shows_a_round_waiting_for_its_slowest_tool(tmp_path):
    (tmp_path / "round.toml").write_text(
        'scenario = 1\n[[step]]\nuser = "Go."\nlatency_s = 4\n'
        'call = [{ tool = "Quick", takes_s = 10 }, { tool = "Slow", takes_s = 30 }]\n'
        '[[step]]\nlatency_s = 6\nsay = "Done."'
    )
    axes = plots.timeline(simulator.run(tmp_path, jobs=1)).axes[0]
    spans = [tuple(bars.get_paths()[0].get_extents().intervalx) for bars in axes.collections]
    lanes = dict(zip((label.get_text() for label in axes.get_yticklabels()), spans, strict=True))
    assert lanes == {"request 0": (0, 4), "Quick": (4, 14), "Slow": (4, 34), "request 1": (34, 40)}


@pytest.mark.parametrize("plot", [*ONE_RUN, *MANY_RUNS, plots.sweep_curves])
def test_names_stay_text_and_the_users_style_is_untouched(plot, marked):
    before = dict(matplotlib.rcParams)
    figure = plot(marked[plot is plots.sweep_curves], width=12)
    assert "<b>$x^$" in texts_of(figure)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    corpus = write_scenario(tmp_path_factory.mktemp("marked"), "<b>$x^$", requests=8)
    named = type("<b>$x^$", (Default,), {})
    vary = {"microcompact.placeholder": ["<b>$x^$", MARKUP]}
    return simulator.run(corpus, [named, "none"], jobs=1), simulator.sweep(corpus, vary, jobs=1)


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda results: plots.token_curve(results, "wrok"), "work"),
        (lambda results: plots.token_curve(results, run="msk"), "mask"),
        (lambda results: plots.token_curve(results.runs), "not a DataFrame"),
        (lambda results: plots.token_curve(results, width=800), "in inches"),
        (lambda results: plots.timeline(results, requests=range(900, 905)), "no request"),
        (lambda results: plots.pareto(results, window="1M"), "they have 200k"),
        (lambda results: plots.sweep_curves(results), "No parameter varies"),
    ],
)
def test_a_wrong_argument_is_explained(results, draw, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        draw(results)


def test_a_window_keeps_only_its_sessions(tmp_path):
    write_scenario(write_scenario(tmp_path, requests=8), "large", requests=9, window=1_000_000)
    results = simulator.run(tmp_path, jobs=1)
    ((_, cost_usd),) = plots.pareto(results, window="1M").axes[0].lines[0].get_xydata()
    assert cost_usd == results.sessions.filter(pl.col("session_id") == "large")["cost_usd"][0]


@pytest.mark.parametrize("plot", [*ONE_RUN, *MANY_RUNS, plots.sweep_curves, plots.heatmap])
def test_every_plot_draws_within_the_users_ax(results, swept, plot):
    figure = matplotlib.figure.Figure(figsize=(10, 4))
    other, ax = figure.subplots(1, 2)
    room = ax.get_position().padded(1e-9)
    assert plot(swept if plot in (plots.sweep_curves, plots.heatmap) else results, ax=ax) is figure
    assert (ax.has_data(), other.has_data(), tuple(figure.get_size_inches()), figure.texts) == (
        True,
        False,
        (10, 4),
        [],
    )
    for axes in figure.axes[1:]:
        assert all(room.contains(*corner) for corner in axes.get_position().corners())


def test_a_heatmap_has_each_runs_cost_in_its_cell(swept, results):
    axes = plots.heatmap(swept).axes[0]
    cells = {text.get_position(): text.get_text().split()[0] for text in axes.texts}
    costs_usd = dict(swept.runs.select("label", "cost_usd").rows())
    for i, threshold in enumerate((24_000, 30_000, 40_000)):
        for j, ttl in enumerate(("5m", "1h")):
            cost_usd = costs_usd[f"default {THRESHOLD}={threshold} ttl={ttl}"]
            assert cells[i, j] == f"${cost_usd:.2f}"
            assert axes.images[0].get_array()[j, i] == pytest.approx(cost_usd - costs_usd["default"])
    with pytest.raises(UsageError, match="two parameters"):
        plots.heatmap(results)


def test_pareto_draws_the_paired_intervals():
    # Of two sessions, a resample has only one or the other a quarter of the time each.
    runs = {"default": {"cost": [10, 10]}, "b": {"cost": [5, 9], "missed_needs": [1, 3]}}
    _, across, upright = plots.pareto(handmade(runs)).axes[0].collections
    assert across.get_segments()[0] == pytest.approx(np.array([[0.01, 14], [0.03, 14]]))
    assert upright.get_segments()[0] == pytest.approx(np.array([[0.02, 10], [0.02, 18]]))


def test_the_names_of_crowded_points_never_collide():
    runs = {f"strategy{n}": {"cost": [10 - n / 50], "missed_needs": n % 3} for n in range(14)}
    figure = plots.pareto(handmade(runs | {"far": {"cost": [5], "missed_needs": 60}, "twin": runs["strategy0"]}))
    figure.draw_without_rendering()
    names = [text for text in figure.axes[0].texts if text.get_text()]
    boxes = [name.get_window_extent() for name in names]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
    others = sum(int(count) for name in names for count in re.findall(r"and (\d+) others", name.get_text()))
    assert len(names) + others + sum(name.get_text().count(";") for name in names) == len(runs) + 2


def test_a_name_without_a_line_to_its_point_is_nearest_to_that_point():
    runs = {f"run{n}": {"cost": [10 - n / 9], "missed_needs": n * 7 % 5} for n in range(12)}
    figure = plots.pareto(handmade(runs | {"far": {"cost": [7], "missed_needs": 12}}))
    figure.draw_without_rendering()
    (axes,) = figure.axes
    points = {tuple(point) for line in axes.lines[:-1] for point in line.get_xydata()}
    led = {text.xy for text in axes.texts if not text.get_text()}
    alone = [text for text in axes.texts if text.get_text() and text.xy not in led]
    assert alone
    for text in alone:
        box = text.get_window_extent()
        gaps = {
            point: np.hypot(*((at := axes.transData.transform(point)) - at.clip(box.min, box.max))) for point in points
        }
        assert min(gaps, key=gaps.get) == text.xy


def test_long_names_that_differ_only_in_their_middle_stay_apart():
    runs = {
        f"{'a' * 40}{name}{'z' * 40}": {"cost": [9 - n], "missed_needs": n} for n, name in enumerate(["one", "two"])
    }
    first, second = (
        text.get_text().replace("\n", "") for text in plots.pareto(handmade(runs), width=3).axes[0].texts[:2]
    )
    assert ("one" in first + second, "two" in first + second) == (True, True)


@pytest.mark.slow
def test_each_panel_of_a_sweep_shows_its_whole_name(swept):
    titles = {" ".join(axes.get_title("left").split()) for axes in plots.strategy_curves(swept, width=3.9).axes}
    assert titles > {f"compact at {size}k, {cache} cache" for size in (24, 30, 40) for cache in ("5-minute", "1-hour")}


@pytest.mark.slow
def test_a_saved_pdf_has_no_type_3_font(results):
    plots.pareto(results).savefig(buffer := io.BytesIO(), format="pdf")
    assert (b"/Type3" in buffer.getvalue(), b"/CIDFontType2" in buffer.getvalue()) == (False, True)


def grid_of(**third):
    """Twelve sessions. Only a=2 with b=1 is both cheaper and within the limit."""
    runs, changes = {"default": {"cost": [10] * 12}}, ["{}"]
    for a, b, *rest in product((1, 2), (1, 2), *third.values()):
        runs[f"default {a}{b}{rest}"] = {"cost": 11 - a - b / 2 + sum(rest) / 10, "missed_needs": 4 if b == 1 else 9}
        changes.append(json.dumps({"a": a, "b": b, **dict(zip(third, rest, strict=True))}))
    results = handmade(runs)
    return results.with_tables(runs=results.runs.with_columns(changes=pl.Series(changes)))


def test_the_plots_of_a_sweep_mark_the_recommendation_and_the_limit():
    results = grid_of()
    curves, front, grid = (plot(results) for plot in (plots.sweep_curves, plots.pareto, plots.heatmap))
    for figure in (curves, front):
        assert {"recommended", "limit on loss, 5%"} <= set(legend_of(figure))
    assert curves.axes[0].collections[-1].get_offsets().tolist() == [[2, 8.5 * 12]]
    assert curves.axes[1].lines[-2].get_ydata()[0] == front.axes[0].lines[-1].get_xdata()[0] == 0.05
    assert front.axes[0].collections[0].get_offsets().tolist() == [[0.04, 8.5 * 12]]
    hatched = {cell.get_xy(): bool(cell.get_hatch()) for cell in grid.axes[0].patches}
    assert hatched == {(0.5, -0.5): False, (-0.5, 0.5): True, (0.5, 0.5): True}


@pytest.mark.slow
def test_a_third_parameter_gets_a_panel_for_each_value_or_must_be_chosen():
    def cells(figure):
        return {axes.get_title("left"): axes.texts[0].get_text().split()[0] for axes in figure.axes}

    assert cells(plots.heatmap(grid_of(c=(0, 10)))) == {"c 0": "$114.00", "c 10": "$126.00"}
    many = grid_of(c=range(9))
    with pytest.raises(UsageError, match=re.escape('9 panels; choose a value, as in where={"c": 0}')):
        plots.heatmap(many, "a", "b")
    assert cells(plots.heatmap(many, where={"c": "5"})) == {"": "$120.00"}


def test_a_narrow_heatmap_turns_so_that_each_cell_keeps_its_loss():
    figure = plots.heatmap(grid_of(c=range(9)), where={"b": 1}, width=3.9)
    assert [text.get_text().endswith("4.0% lost") for text in figure.axes[0].texts] == [True] * 18
