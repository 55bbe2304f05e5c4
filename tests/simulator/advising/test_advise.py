import html
import json
import random
import re
from collections import Counter
from itertools import product
from pathlib import Path

import pytest
from support.claude_files import Transcript, use
from support.toy_client import GROWTH_TOKENS, write_sessions

import simulator
from simulator.analysis.advice import advice_of
from simulator.analysis.choice import choose
from simulator.analysis.matrix import SessionMatrix

WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
LIMIT = "100%"  # These sessions have so few needs that reach back that any rate is too high.


def advise(folder, **options):
    return simulator.advise(folder, **{"jobs": 1, "max_missed": LIMIT} | options)


def cost_usd(cli, folder, *options):
    return json.loads(cli(folder, *options, "--json", "--jobs", 1, "--out", "again").out)[0]["priced_cost_usd"]


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Twelve sessions that grow to 212k and never compact."""
    folder = tmp_path_factory.mktemp("long")
    bill_usd = write_sessions(folder, 8, 25) + write_sessions(folder, 4, 25, first_day=8, project="/b")
    return folder, bill_usd, advise(folder, by="project", out=folder.with_name("long-results"))


def test_the_bill_is_the_recorded_one_and_the_advice_is_a_line_to_paste(long):
    _, bill_usd, found = long
    (one,) = found.advice
    assert (found.sessions, found.bill_usd) == (12, pytest.approx(bill_usd))
    assert (one.client, one.verdict, one.simulated_usd) == ("claude-code", "change", pytest.approx(bill_usd))
    assert one.settings == {WINDOW: str(one.best.setting.threshold_tokens + 33_000)}
    assert json.loads(one.files["~/.claude/settings.json"]) == {"env": one.settings}
    assert (one.changed_sessions, one.least_version, one.people) == (12, "2.1.75", [])
    assert f"would have saved ${one.saving_usd:.2f}" in str(found)
    assert "33,000 tokens below" in str(found)


def test_the_printed_options_give_the_saving_and_a_sweep_of_them_agrees(cli, long):
    folder, _, found = long
    (one,) = found.advice
    cli("sweep", folder, "--against", "client", *one.reproduce, "--max-missed", LIMIT, "--jobs", 1)
    swept = simulator.Results.read("results")
    before_usd, after_usd = swept.runs["cost_usd"]
    assert before_usd - after_usd == pytest.approx(one.saving_usd)
    recommended = swept.table("recommendations").select("verdict", "missed_rate", "changed_sessions")
    assert recommended.rows() == [("recommended", one.missed_rate, one.changed_sessions)]
    ((file, lines),) = one.files.items()
    assert (
        f"Add to {file} (for version 2.1.75 or later):\n  {lines}"
        in swept.table("recommendations")["client_setting"][0]
    )


def test_the_report_opens_with_the_same_answer_and_has_every_breakdown(long, tmp_path, monkeypatch):
    monkeypatch.setattr("simulator.reporting.figures._picture", lambda *_: None)
    folder, bill_usd, found = long
    headline = simulator.report(folder.with_name("long-results"), out=tmp_path / "page.html")
    changes = re.search(
        '<section id="changes">(.*?)</section>', (tmp_path / "page.html").read_text(encoding="utf-8"), re.DOTALL
    )[1]
    assert headline == str(found).splitlines()[0]
    assert found.advice[0].files["~/.claude/settings.json"] in html.unescape(changes)
    spending = advice_of(simulator.Results.read(folder.with_name("long-results"))).spending
    assert spending.keys() >= {"person", "project", "tool", "file", "session", "day", "week", "block"}
    for groups in spending.values():
        assert sum(group.cost_usd for group in groups) == pytest.approx(bill_usd)
    assert [group.cost_usd for group in found.breakdown] == pytest.approx([bill_usd * 2 / 3, bill_usd / 3])


def test_a_notebook_shows_the_advice_with_a_table_and_its_plot_marks_the_pick(long):
    _, _, found = long
    (one,) = found.advice
    assert f">{one.best.action}</td>" in found._repr_html_()
    assert f">${one.saving_usd:.2f}</td>" in found._repr_html_()
    ring = simulator.plots.advice_curves(found).axes[0].collections[-1]
    assert ring.get_offsets().tolist() == [[one.best.setting.threshold_tokens, one.saving_usd]]


def test_three_sessions_get_the_figures_but_no_setting(cli, tmp_path):
    write_sessions(tmp_path / "few", 3, 22)
    found = json.loads(cli("advise", "few", "--json", "--jobs", 1, "--by", "week", "--max-missed", LIMIT).out)
    (one,) = found["advice"]
    assert (one["verdict"], one["settings"], one["saving_usd"]) == ("unsure", {}, 0)
    assert f"might save ${one['best']['saving_usd']:.2f}, but it takes 12 sessions" in " ".join(found["text"].split())
    # The first of March 2026 is a Sunday.
    assert [(week["key"], week["sessions"]) for week in found["breakdown"]] == [("2026-02-23", 1), ("2026-03-02", 2)]


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """Claude Code's folder on a machine that has no other client."""
    for variable in ("CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME", "PI_CODING_AGENT_DIR", "CLAUDE_CONFIG_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    monkeypatch.delenv("PI_CODING_AGENT_SESSION_DIR", raising=False)
    return tmp_path / "CLAUDE_CONFIG_DIR"


def test_without_a_path_the_clients_folder_is_read_and_short_sessions_are_said_to_be_unaffected(cli, own_folder):
    assert "No client keeps sessions" in cli("advise").err
    write_sessions(own_folder / "projects/a", 2, 4)
    before = sorted(Path().rglob("*"))
    done = cli("advise", "--jobs", 1)
    assert "Claude Code: keep" in done.out
    assert "None of your sessions would be affected" in done.out
    assert str(own_folder / "projects") in done.out
    assert ("list prices" in done.out, WINDOW in done.out, sorted(Path().rglob("*"))) == (True, False, before)


@pytest.mark.slow
def test_the_edit_undoes_what_would_defeat_it_and_is_not_advised_twice(own_folder):
    write_sessions(own_folder / "projects/a", 12, 25)
    file = own_folder / "settings.json"
    file.write_text('{"autoCompactEnabled": false, "env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "50", "KEY": "hush"}}')
    found = advise(None)
    (one,) = found.advice
    edit = json.loads(one.files[str(file)])
    assert edit == {
        "autoCompactEnabled": True,
        "env": {WINDOW: one.settings[WINDOW], "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "100"},
    }
    assert "hush" not in repr([found, one])

    file.write_text(json.dumps(edit))
    (again,) = (found := advise(None)).advice
    assert (again.verdict, again.settings, again.current.threshold_tokens) == (
        "keep",
        {},
        one.best.setting.threshold_tokens,
    )
    assert "but no session shows that yet" in " ".join(found.text.split())


@pytest.mark.slow
def test_only_what_the_present_setting_does_not_save_counts_for_a_change(own_folder, cli):
    write_sessions(folder := own_folder / "projects/a", 12, 40)
    (own_folder / "settings.json").write_text('{"autoCompactWindow": 283000}')
    (one,) = (found := advise(None)).advice
    present_usd = cost_usd(cli, folder, "--strategy", "client", "--set", "setting.threshold=250k")
    assert (one.verdict, one.already_saved_usd) == ("change", pytest.approx(one.simulated_usd - present_usd))
    (habit,) = found.habits
    on_top_usd = present_usd - cost_usd(cli, folder, *habit.reproduce, "--set", "setting.threshold=250k")
    assert habit.saving_usd - habit.already_saved_usd == pytest.approx(on_top_usd)
    left_usd = present_usd - cost_usd(cli, folder, *one.together.reproduce)
    assert f"(${left_usd:.2f} on top of your present settings)" in found.text.splitlines()[0]


def test_a_present_setting_that_loses_too_much_is_never_said_to_be_kept(own_folder):
    for number in range(2):  # Each reads a line, grows from 20k to 116k tokens, and only then edits that line.
        session, line = Transcript(f"s{number}").user(), "total = sum(entry.amount for entry in ledger)"
        edit = use("c12", "Edit", file_path="/a.py", old_string=line, new_string="pass")
        calls = [use("c0", command="cat /a.py"), *(use(f"c{n}", command=f"make {n}") for n in range(1, 12)), edit]
        for n, call in enumerate(calls):
            usage = (0, 12_000 + 8000 * n, 8000, 50)
            session.assistant(f"m{number}-{n}", call, usage, stop="tool_use").result(f"c{n}", "ok" if n else line)
        session.write(own_folder / f"projects/a/s{number}.jsonl")
    (own_folder / "settings.json").write_text('{"autoCompactWindow": 100000}')
    (one,) = (found := advise(None, max_missed="5%")).advice
    assert (one.verdict, one.current_loss.changed_sessions, one.current_loss.missed_rate > 0.05) == ("unsure", 2, True)
    assert "You now compact at 67k tokens, which loses" in found.text
    assert "keep your" not in found.text


@pytest.mark.slow
def test_whoever_would_pay_more_is_named_even_if_all_have_the_same_settings(tmp_path):
    toy = {"requests": 25, "growth_tokens": 2000}
    write_sessions(tmp_path / "team/ann/-app", 12, pause_s=900, **toy)
    bill_usd = write_sessions(tmp_path / "team/bob/-app", 2, first_day=12, **toy)
    found = advise(tmp_path / "team")
    ann, bob = found.advice[0].people
    assert bob.saving_usd == pytest.approx(bill_usd - write_sessions(tmp_path / "long", 2, ttl="1h", **toy))
    assert f"should keep theirs: bob. The rest save ${ann.saving_usd:.2f}." in " ".join(found.text.split())


@pytest.mark.slow
def test_each_member_of_a_team_is_simulated_under_their_own_setting(tmp_path):
    write_sessions(tmp_path / "ann/-app", 12, 40)
    bill_usd = write_sessions(tmp_path / "bob/-app", 2, 40, threshold=100_000, first_day=12)
    (one,) = advise(tmp_path).advice
    ann, bob = one.people
    assert (one.verdict, ann.name, ann.sessions, ann.current.threshold_tokens) == ("change", "ann", 12, None)
    assert (bob.name, bob.current.threshold_tokens) == ("bob", pytest.approx(100_000, abs=GROWTH_TOKENS))
    assert bob.bill_usd == pytest.approx(bill_usd, rel=0.25)  # The bill also holds the summary calls.
    assert ann.saving_usd + bob.saving_usd == pytest.approx(one.saving_usd)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--model", "gpt-5"], "takes no --model"), (["--changed-on", "soon"], "--changed-on"), (["--by", "me"], "--by")],
)
def test_a_wrong_option_is_refused_with_its_cause(cli, long, options, words):
    done = cli("advise", long[0], *options)
    assert (done.status, words in done.err) == (2, True)


def test_own_prices_are_named_and_repeated_in_the_options(tmp_path, monkeypatch):
    write_sessions(tmp_path, 1, 3)
    found = advise(tmp_path, prices={"claude-opus-4-7": "1,2"})
    assert "your own prices" in found.text
    assert "list prices" not in found.text
    assert found.advice[0].reproduce[-2:] == ["--price", "claude-opus-4-7=1,2"]
    monkeypatch.setattr("simulator.reporting.figures._picture", lambda *_: None)
    headline = simulator.report(tmp_path, prices={"claude-opus-4-7": "1,2"}, jobs=1, out=tmp_path / "page.html")
    assert headline == found.text.partition("\n")[0]


@pytest.mark.slow
def test_explain_gives_the_same_answer(long):
    folder, _, found = long
    explained = simulator.explain(folder, jobs=1, max_missed=LIMIT)
    assert (explained.label, explained.bill_usd, explained.advice) == ("recorded", found.bill_usd, found.advice)
    assert [-saving.cost_usd_diff for saving in explained.savings] == pytest.approx([found.advice[0].saving_usd])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [({}, {"threshold": 120_000}), ({"threshold": 100_000}, {"threshold": 200_000}), ({"pause_s": 900}, {"ttl": "1h"})],
)
def test_the_interval_of_a_change_covers_its_known_saving(tmp_path, old, new):
    """The toy client does the same work under both settings, so the true saving is the difference of two bills."""

    def write(folder, first_day, settings):
        for day, requests in enumerate((18, 22, 26, 30, 34, 40), first_day):
            write_sessions(tmp_path / folder, 1, requests, first_day=day, **settings)
        return simulator.run(tmp_path / folder, "recorded", jobs=1).runs["cost_usd"][0]

    true_usd = write("before", 0, old) - write("since", 19, old | new)
    change = advise(tmp_path, changed_on="2026-03-20").advice[0].change
    low_usd, high_usd = change.saving_interval_usd
    assert low_usd < true_usd < high_usd
    assert change.saving_usd * true_usd > 0
    assert high_usd - low_usd < change.cost_since_usd
    assert (change.before.sessions, change.unchanged_sessions, change.following_sessions >= 5) == (6, 0, True)
    assert change.before.lookups_per_100_requests == 50


@pytest.mark.slow
def test_a_saving_is_not_promised_again_once_the_newest_sessions_have_it(long, tmp_path):
    folder, _, found = long
    write_sessions(tmp_path, 12, 25, threshold=found.advice[0].best.setting.threshold_tokens, first_day=20)
    (one,) = advise([folder, tmp_path]).advice
    assert (one.verdict, one.reason, one.saving_usd) == ("keep", "already saved", 0)


@pytest.mark.slow
def test_sessions_that_ignore_a_change_are_said_to(long):
    found = advise(long[0], changed_on="2026-03-07")
    assert found.advice[0].change.following_sessions == 0
    assert "None of 6 sessions shows a new setting; 6 are still on the old one." in str(found)


@pytest.mark.slow
@pytest.mark.parametrize(("ttl", "pause_s", "advised"), [("5m", 900, "1h"), ("1h", 0, "5m"), ("1h", 900, None)])
def test_the_lifetime_follows_the_pauses(tmp_path, ttl, pause_s, advised):
    toy = {"requests": 25, "growth_tokens": 2000, "pause_s": pause_s}  # They stay below every threshold.
    bill_usd = write_sessions(tmp_path / "a", 12, ttl=ttl, **toy)
    (one,) = advise(tmp_path / "a", max_missed=0).advice
    assert (one.verdict, one.best and one.best.setting.ttl) == ("change" if advised else "keep", advised)
    assert one.saving_usd == pytest.approx(
        bill_usd - write_sessions(tmp_path / "b", 12, ttl=advised or ttl, **toy), abs=0.01
    )
    assert one.least_version == (advised and "2.1.242")


@pytest.mark.slow
def test_on_real_sessions_every_saving_is_reproduced_and_each_breakdown_adds_up(cli, real_transcripts):
    folder = real_transcripts / "claude-code"
    found = simulator.advise(folder, jobs=1, out="results", max_missed="10%")
    (one,) = found.advice
    assert (one.verdict, one.simulated_usd) == ("change", cost_usd(cli, folder, "--strategy", "client"))
    for part in (one, one.together, *found.habits):
        assert one.simulated_usd - cost_usd(cli, folder, *part.reproduce) == pytest.approx(part.saving_usd, abs=0.005)
    for groups in found.spending.values():
        assert sum(group.cost_usd or 0 for group in groups) == pytest.approx(found.bill_usd)
        assert min(group.cost_usd or 0 for group in groups) >= 0
    assert len(found.spending["project"]) <= 12


@pytest.mark.slow
def test_advice_from_20_real_sessions_seldom_fails_on_the_rest(real_transcripts):
    vary = {"setting.threshold": "600k,500k,400k,300k,200k,150k,120k,100k,80k"}
    swept = simulator.sweep(real_transcripts / "claude-code", vary, strategy="client", baseline="client", jobs=1)
    matrix = SessionMatrix(swept)
    everything, windows, chance = matrix.values, matrix.windows, random.Random(0)
    changes, failures = Counter(), Counter()
    # At 5%, no threshold passes on all these sessions, so only the other limits give many changes to score.
    for limit, _ in product((0.05, 0.08, 0.1, 0.15), range(200)):
        order = chance.sample(range(len(everything)), len(everything))
        matrix.values, matrix.windows = everything[order[:20]], windows[order[:20]]
        if (choice := choose(matrix, limit)).verdict == "recommended":
            matrix.values, matrix.windows = everything[order[20:]], windows[order[20:]]
            (scored,) = (trial for trial in choose(matrix, checks=()).trials if trial.run_id == choice.best.run_id)
            changes[limit] += 1
            failures[limit] += scored.saving_usd < 0 or scored.missed_rate > limit
    print(f"By limit, of 200 draws: changes {dict(changes)}, of which failed on the other sessions {dict(failures)}.")
    assert changes.total() > 50
    assert failures.total() < 0.05 * changes.total()
