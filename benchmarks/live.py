"""CPU of a `Compactor.compact` that changes nothing, on a history of 150k tokens: `python -m benchmarks.live`."""

import json
import time
from statistics import median
from typing import Any

import simulator

MOST_MS = 5.0
HISTORY_TOKENS = 150_000
CALLS = 41


def _round(number: int, chars: int) -> list[dict[str, Any]]:
    call = {"type": "tool_use", "id": f"call_{number}", "name": "Read", "input": {"file_path": f"part_{number}.py"}}
    result = {"type": "tool_result", "tool_use_id": f"call_{number}", "content": (f"{number} " * chars)[:chars]}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def measure(strategy: str, result_chars: int) -> tuple[int, float]:
    """The messages, and the median in ms. Each call gets one more round, in fresh objects, as from a web request."""
    params = {"prune.keep_requests": 10_000} if strategy == "adaptive" else {}
    compactor = simulator.Compactor(strategy, model="claude-opus-4-6", window_tokens=1_000_000, params=params)
    history: list[Any] = [{"role": "user", "content": "Read every part."}]
    while compactor.tokens < HISTORY_TOKENS:
        history += [message for number in range(10) for message in _round(len(history) + number, result_chars)]
        compactor.compact(history)
    times_ms = []
    for _ in range(CALLS):
        history += _round(len(history), 100)
        fresh = json.loads(json.dumps(history))
        started_s = time.process_time()
        sent = compactor.compact(fresh)
        times_ms.append(1000 * (time.process_time() - started_s))
        if sent != history:
            raise SystemExit(f"{strategy} changed the history, so this measures something else.")
    return len(history), median(times_ms)


def main() -> int:
    rows = [(name, *measure(name, chars)) for name in ("adaptive", "default") for chars in (3000, 800)]
    print("| Strategy | Messages | Median |\n|---|---|---|")
    for name, messages, median_ms in rows:
        print(f"| `{name}` | {messages} | {median_ms:.1f} ms |")
    return int(max(row[2] for row in rows) >= MOST_MS)


if __name__ == "__main__":
    raise SystemExit(main())
