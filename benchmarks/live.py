"""What a `Compactor` adds to a request after 2,000 turns, and how it bears many conversations at once.

`python -m benchmarks.live` times one conversation, and `python -m benchmarks.live --load` runs 500.
"""

import argparse
import asyncio
import gc
import json
import logging
import random
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import psutil

import simulator
from simulator.messages import broken_rules

MODEL = "claude-opus-4-6"
MOST_COMPACT_MS, MOST_RESTORE_MS = 5.0, 50.0
TURNS = 2000
CALLS = 15
_SUMMARY = "The parts so far were read. " * 40


def _round(number: int, chars: int) -> list[dict[str, Any]]:
    call = {"type": "tool_use", "id": f"call_{number}", "name": "Read", "input": {"file_path": f"part_{number}.py"}}
    text = "\n".join([f"line {line} of part {number}" for line in range(chars // 20)])
    result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": text}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def _cpu_ms(work: Callable[[], Any]) -> tuple[float, Any]:
    started_s = time.process_time()
    result = work()
    return 1000 * (time.process_time() - started_s), result


class Timings(NamedTuple):
    """Medians, in ms of CPU."""

    compact_ms: float
    save_ms: float
    restore_ms: float
    dumps_ms: float
    state_kb: float


def measure(strategy: str, *, passes_whole: bool) -> Timings:
    """Each timed call gets one more round, and every message as a fresh object, as from a web request."""
    options: dict[str, Any] = {"model": MODEL, "window_tokens": 200_000, "summarise": lambda *_: _SUMMARY}
    compactor, held = simulator.Compactor(strategy, **options), [{"role": "user", "content": "Read every part."}]
    for number in range(TURNS):
        sent = compactor.compact(held := [*held, *_round(number, 3000)])
        held = held if passes_whole else sent
    rows = []
    for number in range(TURNS, TURNS + CALLS):
        new = _round(number, 100)
        dumps_ms, text = _cpu_ms(partial(json.dumps, held := [*held, *new]))
        fresh = json.loads(text)
        before, (compact_ms, sent) = sent, _cpu_ms(partial(compactor.compact, fresh))
        save_ms, state = _cpu_ms(compactor.state)
        state = json.loads(text := json.dumps(state))
        restore_ms, restored = _cpu_ms(partial(simulator.Compactor, strategy, state=state, **options))
        if restored.compact(held) != sent:
            raise SystemExit(f"{strategy} sends other messages after a restore.")
        if sent == [*before, *new]:
            rows.append((compact_ms, save_ms, restore_ms, dumps_ms, len(text) / 1000))
        held = held if passes_whole else sent
    return Timings(*map(median, zip(*rows, strict=True)))


async def _converse(number: int, turns: int, counts: Counter[str], turn_ended: asyncio.Barrier) -> None:
    chance = random.Random(number)

    async def summarise(messages: list[Any], instructions: str) -> str:
        counts["summaries"] += 1
        counts["invalid"] += bool(broken_rules(messages, MODEL))
        luck = chance.random()
        await asyncio.sleep(3600 if luck < 0.05 else chance.uniform(0, 0.2))
        if luck > 0.8:
            raise ConnectionError("the summariser is down")
        return _SUMMARY

    strategy = ("adaptive", "default")[number % 2]
    options: dict[str, Any] = {"model": MODEL, "window_tokens": 8000, "summarise": summarise, "mark_cache": True}
    compactor, held = simulator.Compactor(strategy, **options), [{"role": "user", "content": "Read every part."}]
    for turn in range(turns):
        held = [*held, *_round(turn, 1500)]
        while True:
            try:
                async with asyncio.timeout(2):
                    sent = await compactor.acompact(held)
            except TimeoutError:
                counts["cancelled"] += 1
                continue
            if compactor.tokens <= options["window_tokens"]:
                break
            counts["refused as too long"] += compactor.overflowed()
        held = sent
        counts["requests"] += 1
        counts["invalid"] += bool(broken_rules(sent, MODEL))
        if chance.random() < 0.05:
            counts["restarts"] += 1
            compactor = simulator.Compactor(strategy, state=json.loads(json.dumps(compactor.state())), **options)
        if (turn + 1) % (turns // 5) == 0 and await turn_ended.wait() == 0:
            gc.collect()
            counts[f"MB after turn {turn + 1}"] = round(psutil.Process().memory_info().rss / 1e6)
        await asyncio.sleep(0)


async def load(conversations: int, turns: int) -> Counter[str]:
    """Of the summaries, one in twenty hangs until a timeout cancels it, and one in five fails."""
    counts, barrier = Counter[str](invalid=0), asyncio.Barrier(conversations)
    await asyncio.gather(*[_converse(number, turns, counts, barrier) for number in range(conversations)])
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", action="store_true")
    parser.add_argument("--conversations", type=int, default=500)
    parser.add_argument("--turns", type=int, default=150)
    given = parser.parse_args()
    logging.getLogger("simulator").setLevel(logging.ERROR)
    if given.load:
        counts = asyncio.run(load(given.conversations, given.turns))
        print("\n".join([f"{name}: {count:,}" for name, count in counts.items()]))
        return int(counts["invalid"] > 0)
    print("| Strategy | The agent passes | `compact` | `state()` | Restore | `json.dumps` of the messages | State |")
    print("|---|---|---|---|---|---|---|")
    is_slow = False
    for strategy in ("adaptive", "default"):
        for passes_whole, what in ((True, "the whole history"), (False, "what it got back")):
            row = measure(strategy, passes_whole=passes_whole)
            times = " | ".join([f"{time_ms:.1f} ms" for time_ms in row[:4]])
            print(f"| `{strategy}` | {what} | {times} | {row.state_kb:.0f} kB |", flush=True)
            is_slow |= row.compact_ms > MOST_COMPACT_MS or row.restore_ms > MOST_RESTORE_MS
    return int(is_slow)


if __name__ == "__main__":
    raise SystemExit(main())
