"""Who and what spent a bill, at $3 a million tokens in, $0.30 read, $3.75 written and $15 out."""

import pytest
from support.claude_files import Transcript, use

import simulator

HOUR_S = 3600


def costs(folder, by):
    """In millionths of a dollar."""
    return {group.key: round(group.cost_usd * 1e6) for group in simulator.advise(folder, by=by, jobs=1).breakdown}


def test_a_result_is_charged_for_every_request_that_carried_it(tmp_path):
    session = Transcript(cwd="/home/ann/shop/.worktrees/fix").user()
    session.assistant("m0", use("c0", "Read", file_path="/home/ann/shop/.worktrees/fix/cart.py"), (0, 0, 5000, 50))
    session.result("c0", "line\n" * 600)
    session.assistant("m1", use("c1", "mcp__stock__count"), (0, 5000, 1050, 20)).result("c1", "nail\n" * 300)
    session.assistant("m2", "Done.", (0, 6050, 520, 10)).user("Again.", after_s=HOUR_S)
    session.assistant("m3", "Done.", (0, 0, 6590, 10)).write(tmp_path / "s.jsonl")
    by_tool, by_file = costs(tmp_path, "tool"), costs(tmp_path, "file")
    # The read is written, read once, and written again after the pause. The MCP result is written twice.
    assert by_tool["Read"] == by_file["shop/cart.py"] == 1000 * (3.75 + 0.3 + 3.75)
    assert by_tool["stock (MCP)"] == 500 * 2 * 3.75
    assert by_tool["(output)"] == 90 * 15
    bill = (5000 + 1050 + 520 + 6590) * 3.75 + (5000 + 6050) * 0.3 + 90 * 15
    assert [sum(by_tool.values()), sum(by_file.values())] == pytest.approx([bill, bill], abs=3)


def test_a_block_lasts_five_hours_from_the_hour_of_a_persons_first_request(tmp_path, cli):
    # The clock starts at 12:00 on 1 March.
    for number, (user, hours) in enumerate([("ann", 0.5), ("ann", 4.9), ("ann", 5.1), ("bob", 2.5)]):
        session = Transcript(f"s{number}", at_s=hours * HOUR_S, cwd=f"/home/{user}/app").user()
        session.assistant(f"m{number}", usage=(1000, 0, 0, 0)).write(tmp_path / f"in/s{number}.jsonl")
    assert costs(tmp_path / "in", "block") == {
        "2026-03-01 12:00 ann": 6000,
        "2026-03-01 14:00 bob": 3000,
        "2026-03-01 17:00 ann": 3000,
    }
    assert costs(tmp_path / "in", "person") == {"ann": 9000, "bob": 3000}
    assert (
        "The peak five-hour block began on 2026-03-01 at 12:00 (ann)"
        in cli("advise", "in", "--by", "block", "--jobs", 1).out
    )
