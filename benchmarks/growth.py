"""CPU at ten times a session's length, over that at its base length: `python -m benchmarks.growth [STRATEGY...]`."""

import argparse
import json
import os
import random
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import simulator
from simulator.user_code.plugins import registered

MOST_GROWTH = 15
WINDOW_TOKENS = 200_000
Message = tuple[str, list[dict[str, Any]]]


def _prose(source: random.Random, chars: int) -> str:
    lines = (" ".join(f"{source.getrandbits(24):06x}" for _ in range(10)) for _ in range(chars // 70 + 1))
    return "\n".join(lines)[:chars]


def _said(role: str, text: str) -> Message:
    return role, [{"type": "text", "text": text}]


def reads(times: int) -> Iterator[Message]:
    """400 reads of 1,500 characters, with a line from the user after every ten."""
    source = random.Random(0)
    for number in range(400 * times):
        if number % 10 == 0:
            yield _said("user", f"Go on with batch {number // 10}.")
        call_id, arguments = f"call_{number}", {"file_path": f"/project/part_{number}.py"}
        yield "assistant", [{"type": "tool_use", "id": call_id, "name": "Read", "input": arguments}]
        yield "user", [{"type": "tool_result", "tool_use_id": call_id, "content": _prose(source, 1500)}]
        if number % 10 == 9:
            yield _said("assistant", f"Batch {number // 10} is read.")


def talk(times: int) -> Iterator[Message]:
    """200 messages of 3,000 characters from the user."""
    source = random.Random(0)
    for number in range(200 * times):
        yield _said("user", _prose(source, 3000))
        yield _said("assistant", f"Note {number} is taken.")


def write_session(path: Path, messages: Iterator[Message]) -> Path:
    """As Claude Code would, a second apart and without usage, so that sizes come from the text."""
    start = datetime(2026, 3, 1, tzinfo=UTC)
    with path.open("w") as file:
        for number, (role, content) in enumerate(messages):
            message = {"role": role, "content": content, "id": f"msg_{number}", "model": "claude-opus-4-6"}
            chain = {"uuid": f"record-{number}", "parentUuid": f"record-{number - 1}" if number else None}
            when = (start + timedelta(seconds=number)).isoformat()
            print(
                json.dumps({"type": role, "sessionId": path.stem, "timestamp": when, "message": message} | chain),
                file=file,
            )
    return path


def cpu_s(path: Path, strategy: str) -> float:
    started_s = time.process_time()
    simulator.run(path, strategy, jobs=1, window=WINDOW_TOKENS, prepared="off")
    return time.process_time() - started_s


def growth(shape: Callable[[int], Iterator[Message]], folder: Path, strategies: list[str], repeats: int) -> list[float]:
    """What a run costs on a session of one request is start-up, and is taken off both sides."""
    least = write_session(folder / "least.jsonl", iter([_said("user", "Hello."), _said("assistant", "Hello.")]))
    paths = [least, *(write_session(folder / f"{shape.__name__}{times}.jsonl", shape(times)) for times in (1, 10))]
    ratios = []
    for strategy in strategies:
        cpu_s(least, strategy)
        rounds = [[cpu_s(path, strategy) for path in paths] for _ in range(repeats)]
        start_s, base_s, long_s = (median(column) for column in zip(*rounds, strict=True))
        ratios.append((long_s - start_s) / (base_s - start_s))
    return ratios


def growth_by_strategy(strategies: list[str] | None = None, repeats: int = 3) -> dict[str, list[float]]:
    """On file reads, and on long messages."""
    strategies = strategies or list(registered("strategy"))
    with TemporaryDirectory() as folder:
        os.environ |= {"HOME": folder, "XDG_CACHE_HOME": folder}
        columns = [growth(shape, Path(folder), strategies, repeats) for shape in (reads, talk)]
    return {strategy: ratios for strategy, *ratios in zip(strategies, *columns, strict=True)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strategies", nargs="*")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    found = growth_by_strategy(options.strategies, options.repeats)
    print("| Strategy | File reads | Long messages |\n|---|---|---|")
    for strategy, ratios in found.items():
        print(f"| `{strategy}` | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |")
    return int(max(map(max, found.values())) > MOST_GROWTH)


if __name__ == "__main__":
    raise SystemExit(main())
