"""CPU at ten times a session's length, over that at its base length: `python -m benchmarks.growth [NAME...]`."""

import argparse
import json
import os
import random
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import simulator
from simulator.user_code.plugins import registered

WINDOW_TOKENS = 200_000
_ALONE: dict[str, Any] = {"jobs": 1, "prepared": "off"}
Work = Callable[[Path], object]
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


def strategies() -> dict[str, Work]:
    return {
        name: partial(simulator.run, strategy=name, window=WINDOW_TOKENS, **_ALONE) for name in registered("strategy")
    }


COMMANDS: dict[str, Work] = {
    "advise": partial(simulator.advise, **_ALONE),
    "explain": partial(simulator.explain, strategy="default", window=WINDOW_TOKENS, **_ALONE),
    "view": lambda path: simulator.view(path, "default", out=path.with_suffix(".html"), window=WINDOW_TOKENS, **_ALONE),
    "export": lambda path: simulator.export(path, out=path.with_suffix(".export.zst")),
    "sweep": partial(simulator.sweep, vary={"auto_compact.threshold": "60k,90k"}, window=WINDOW_TOKENS, **_ALONE),
}


def cpu_s(work: Work, path: Path) -> float:
    started_s = time.process_time()
    work(path)
    return time.process_time() - started_s


def growth(work: Work, paths: list[Path], repeats: int) -> float:
    """What the work costs on a session of one request is start-up, and is taken off both sides."""
    work(paths[0])
    rounds = [[cpu_s(work, path) for path in paths] for _ in range(repeats)]
    start_s, base_s, long_s = (median(column) for column in zip(*rounds, strict=True))
    return (long_s - start_s) / (base_s - start_s)


def growth_by_name(works: dict[str, Work], repeats: int = 3) -> dict[str, list[float]]:
    """On file reads, and on long messages."""
    with TemporaryDirectory() as folder:
        os.environ |= {"HOME": folder, "XDG_CACHE_HOME": folder}
        least = write_session(Path(folder, "least.jsonl"), iter([_said("user", "Hello."), _said("assistant", "Hi.")]))
        shapes = [
            [least, *(write_session(Path(folder, f"{shape.__name__}{times}.jsonl"), shape(times)) for times in (1, 10))]
            for shape in (reads, talk)
        ]
        return {name: [growth(work, paths, repeats) for paths in shapes] for name, work in works.items()}


def main() -> None:
    works = strategies() | COMMANDS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="strategies and commands")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    found = growth_by_name({name: works[name] for name in options.names or works}, options.repeats)
    print("| Strategy or command | File reads | Long messages |\n|---|---|---|")
    for name, ratios in found.items():
        print(f"| `{name}` | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |")


if __name__ == "__main__":
    main()
