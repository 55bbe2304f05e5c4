"""Large inputs replay in bounded memory, and input past a limit is refused. `pytest -m slow -s` prints the figures."""

import gzip
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support.format_writers import FORMATS, START_S, claude_code, generate, iso, write

from simulator.transcript import files

pytestmark = pytest.mark.slow
GIGABYTE = 10**9
HANG_S = 900
CLAUDE_CODE = FORMATS["claude-code"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    yield tmp_path / "in"
    shutil.rmtree(tmp_path)


def measure(path, request):
    """Run `simulate` with two workers, sampling the memory of all its processes together."""
    scratch = request.getfixturevalue("tmp_path")
    command = [Path(sys.executable).with_name("simulate"), path, "--jobs", "2", "--json", "--out", scratch / "out"]
    peak_bytes, cpu_s, start_s = 0, {}, time.monotonic()
    with (scratch / "stdout").open("w") as out, (scratch / "stderr").open("w") as err:
        process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
                cpu_s |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
                if time.monotonic() - start_s > HANG_S:
                    for member in family:
                        member.kill()
            time.sleep(0.02)
    print(f"\n{request.node.name}: {peak_bytes / 1e6:.0f} MB, {sum(cpu_s.values()):.1f} s of CPU")
    out, err = (scratch / "stdout").read_text(), (scratch / "stderr").read_text()
    run = json.loads(out)[0] if process.returncode == 0 else None
    return SimpleNamespace(status=process.returncode, run=run, err=err, peak_bytes=peak_bytes)


def claude_code_progress(number, text):
    data = {"type": "bash_progress", "output": text}
    record = {"parentUuid": "u0", "type": "progress", "data": data, "uuid": f"{number:036}"}
    return record | {"timestamp": iso(START_S)}


def codex_event(number, text):
    payload = {"type": "exec_command_end", "call_id": f"{number}", "aggregated_output": text}
    return {"timestamp": iso(START_S), "type": "event_msg", "payload": payload}


def openhands_state(number, text):
    event = {"id": f"{number:036}", "timestamp": iso(START_S), "source": "environment"}
    return event | {"kind": "ConversationStateUpdateEvent", "key": "full_state", "value": {"text": text}}


@pytest.mark.parametrize(
    ("name", "bookkeeping", "text_bytes"),
    [
        ("claude-code", claude_code_progress, 200),
        ("claude-code", claude_code_progress, 100_000),
        ("codex", codex_event, 2000),
        ("openhands-sdk", openhands_state, 2000),
    ],
)
def test_600_mb_of_mostly_bookkeeping(name, bookkeeping, text_bytes, folder, request):
    records, path = FORMATS[name].build(generate(0, 500)), folder / "large.jsonl"
    template = json.dumps(bookkeeping(10**35, "x" * text_bytes)) + "\n"
    number = 10**35
    with path.open("w") as stream:
        for position, record in enumerate(records, 1):
            stream.write(json.dumps(record) + "\n")
            for _ in range((600_000_000 * position // len(records) - stream.tell()) // len(template) + 1):
                number += 1
                stream.write(template.replace(str(10**35), str(number)))
    assert path.stat().st_size >= 600_000_000
    result = measure(path, request)
    assert result.status == 0, result.err
    assert result.run["requests"] - result.run["summary_requests"] - result.run["refetch_requests"] == 500
    assert result.peak_bytes < GIGABYTE


def test_50_000_tiny_files(folder, request):
    for seed in range(50_000):
        CLAUDE_CODE.write(folder / f"project-{seed % 100}" / f"{seed}.jsonl", generate(seed, 1))
    result = measure(folder, request)
    assert result.status == 0, result.err
    assert (result.run["sessions"], result.run["requests"], result.run["skipped_files"]) == (50_000, 50_000, 0)
    assert result.peak_bytes < GIGABYTE


def test_500_subagents(folder, request):
    main = claude_code(generate(0, 2))
    for seed in range(1, 501):
        rounds = generate(seed, 20)
        rounds[0].user = f"Task {seed}"
        for result in (call for one in rounds for call in one.calls):
            result.result += "\nmore output" * 200
        call = {"type": "tool_use", "id": f"task-{seed}", "name": "Task", "input": {"prompt": rounds[0].user}}
        main[1]["message"]["content"].append(call)
        records = [record | {"isSidechain": True, "sessionId": main[0]["sessionId"]} for record in claude_code(rounds)]
        write(folder / "main" / "subagents" / f"agent-{seed}.jsonl", CLAUDE_CODE.text(records))
    result = measure(write(folder / "main.jsonl", CLAUDE_CODE.text(main)), request)
    assert result.status == 0, result.err
    assert (result.run["sessions"], result.run["requests"]) == (1, 2 + 500 * 20)
    assert result.peak_bytes < GIGABYTE


def repeated(piece, size_bytes):
    """Compressed members, which expand to more than `size_bytes`."""
    member = piece * max(1, (1 << 20) // len(piece))
    return gzip.compress(member) * (size_bytes // len(member) + 1)


LINES = CLAUDE_CODE.text(claude_code(generate(0))).encode()
DOCUMENT = FORMATS["opencode"].text(FORMATS["opencode"].build(generate(0))).encode()
PADDED = json.dumps(claude_code_progress(0, "x" * 100_000)).encode() + b"\n"
PAST_LIMITS = {
    "line length": (LINES, b"x", files.MAX_LINE_BYTES, "longer than the limit of 64 MiB"),
    "document size": (DOCUMENT, b" ", files.MAX_DOCUMENT_BYTES, "larger than the limit of 256 MiB"),
    "expanded size": (LINES, PADDED, files.MAX_EXPANDED_BYTES, "expands past the limit of 2048 MiB"),
    "lines": (LINES, b"{}\n", 3 * files.MAX_LINES, "limit of 5,000,000 lines"),
    "damaged lines": (LINES, b'{"type": "us\n', 20 * files.MAX_DAMAGED_LINES, "limit of 10,000 damaged lines"),
    "nesting": (DOCUMENT.rstrip()[:-1] + b', "deep": ', b"[", 1 << 20, "nested too deeply"),
}


@pytest.mark.parametrize("limit", PAST_LIMITS)
def test_input_past_a_limit_is_refused(limit, folder, request):
    start, piece, size_bytes, message = PAST_LIMITS[limit]
    result = measure(write(folder / "large.jsonl.gz", gzip.compress(start) + repeated(piece, size_bytes)), request)
    assert (result.status, "Traceback" in result.err) == (2, False)
    assert message in " ".join(result.err.split())
    assert result.peak_bytes < GIGABYTE
