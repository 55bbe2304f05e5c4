"""Printing what broke the cache."""

from collections.abc import Sequence

from simulator.cli.terminal import print_line
from simulator.explaining.differences import Difference
from simulator.wording import units

_SHOWN = 5


def print_differences(found: Sequence[Difference]) -> None:
    if not found:
        return
    print_line()
    print_line("what broke the cache, and what that cost beyond a cache read", "bold")
    for one in found[:_SHOWN]:
        cost = "unpriced" if one.extra_cost_usd is None else units.dollars(one.extra_cost_usd)
        missed = f"{units.counted(one.requests, 'request')}, {units.tokens(one.missed_tokens)} tokens, {cost}"
        print_line(f"{_what(one)}: {missed}")
        agent = f", subagent {one.agent_id}" if one.agent_id else ""
        print_line(f"  first at request {one.index} of session {one.session_id}{agent}", "dim")
        if one.before is not None:
            print_line(f"  - {one.before}", "red")
            print_line(f"  + {one.after}", "green")
    if rest := found[_SHOWN:]:
        print_line(f"and {len(rest):,} more; --json lists them all", "dim")


def _what(one: Difference) -> str:
    if one.position is None:
        return "no cache breakpoint covered the prompt"
    others = f" and {units.counted(one.positions - 1, 'other place')}" if one.positions > 1 else ""
    return f"{one.stage or 'the agent'} changed {one.position}{others}"
