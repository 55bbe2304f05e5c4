"""`python -m benchmarks.status`: the CPU of `simulate status` at 2,000 turns, beside that of bare Python."""

import json
import os
import resource
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

TURNS, REPEATS = 2000, 15
MOST_RATIO = 8.0


def _add_turns(path: Path, numbers: range) -> None:
    """Each has 9 kB of tool output, which the client writes twice."""
    with path.open("a") as file:
        for number in numbers:
            usage = {"input_tokens": 3, "cache_read_input_tokens": 20_000 + 80 * number, "output_tokens": 100}
            call = {"type": "tool_use", "id": f"toolu_{number}", "name": "Read", "input": {"file_path": "a.py"}}
            reply = {"id": f"msg_{number:024}", "role": "assistant", "model": "claude-opus-4-6", "content": [call]}
            reply |= {"usage": usage, "stop_reason": "tool_use"}
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": "a line of code\n" * 600}
            answer = {"message": {"role": "user", "content": [result]}, "toolUseResult": result["content"]}
            for record in ({"type": "assistant", "message": reply}, {"type": "user", **answer}):
                file.write(json.dumps({"timestamp": datetime.now(UTC).isoformat(), **record}) + "\n")


def _cpu_ms(command: list[str], given: str, folder: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = os.environ | {"HOME": folder, "XDG_CACHE_HOME": folder}
    done = subprocess.run(command, input=given, env=environment, capture_output=True, text=True, check=True)
    if given and " tokens " not in done.stdout:
        raise SystemExit(done.stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def main() -> int:
    bare, status = [sys.executable, "-c", "pass"], [str(Path(sys.executable).with_name("simulate")), "status"]
    times_ms: dict[str, list[float]] = {}
    with TemporaryDirectory() as folder:
        _add_turns(path := Path(folder, "session.jsonl"), range(TURNS))

        def measure(name: str, command: list[str], transcript: Path | None = None) -> None:
            given = json.dumps({"transcript_path": str(transcript)}) if transcript else ""
            times_ms.setdefault(name, []).append(_cpu_ms(command, given, folder))

        measure("The day's first call, which looks up prices", status, path)
        for number in range(REPEATS):
            measure("Bare Python", bare)
            _add_turns(path, range(TURNS + number, TURNS + number + 1))
            measure("After one more turn", status, path)
            os.link(path, unseen := path.with_stem(str(number)))
            measure(f"The first call on a session, of {path.stat().st_size / 1e6:.0f} MB", status, unseen)
    ratios = {name: median(one) / median(times_ms["Bare Python"]) for name, one in times_ms.items()}
    for name, ratio in ratios.items():
        print(f"{name}: {median(times_ms[name]):.0f} ms, {ratio:.1f} times bare Python")
    return int(ratios["After one more turn"] > MOST_RATIO)


if __name__ == "__main__":
    raise SystemExit(main())
