"""What is done with each input. Any input may be refused with its cause, but none may fail in another way."""

import json
import lzma
import shutil
import zlib
from contextlib import suppress

from support import ROOT, play, saved_histories
from support.envelopes import ENVELOPES
from support.format_writers import FORMATS, generate
from support.gate_support import SCENARIO

import simulator
from simulator import InputError, UsageError
from simulator.exporting import archive
from simulator.gating import baseline
from simulator.gating.metrics import make_limits
from simulator.gating.verdict import judge
from simulator.gating.wording import as_markdown
from simulator.sessions.reading import read_source
from simulator.user_code import plugins

TABLES = ROOT / "tests/simulator/released/b4f46be/tables"
MAX_REQUESTS = 100
WHOLE_RUN_ONE_IN = 10  # The tables take ten times as long as the rest.


def import_readers():
    for name in plugins.registered("reader"):
        plugins.find("reader", name)


def transcript_seeds(folders, max_bytes):
    for one in FORMATS.values():
        yield one.text(one.build(generate(1, 3)), indent=None).encode()
    for envelope in ENVELOPES.values():
        yield "".join(json.dumps(envelope(number)) + "\n" for number in range(2)).encode()
    for history in (saved_histories.LANGCHAIN, saved_histories.pydantic_history()):
        yield json.dumps(history).encode()
    for path in sorted(path for folder in folders for path in folder.rglob("*")):
        if path.is_file() and path.stat().st_size <= max_bytes:
            yield path.read_bytes()


def stored_seeds(scratch):
    yield SCENARIO.format(seed=1, requests=3, model="claude-sonnet-4-6").encode()
    yield (ROOT / "tests/simulator/gating/version1/baseline.json").read_bytes()
    yield (TABLES / "needs.parquet").read_bytes()
    simulator.export(FORMATS["claude-code"].write(scratch / "seed.jsonl", generate(1, 3)), scratch / "seed.xz")
    yield lzma.decompress((scratch / "seed.xz").read_bytes())


def attempt(data, scratch):
    try:
        if data.startswith(b"PAR1"):
            open_results(data, scratch)
        elif baseline.BASELINE.is_in(data):
            open_baseline(data, scratch)
        elif archive.EXPORT.is_in(data):
            replay(sealed(data), scratch)
        else:
            replay(data, scratch)
    except (InputError, UsageError) as error:
        if "reader failed at" in str(error):  # The net under every reader, which hides the place.
            raise AssertionError(str(error)) from error.__context__


def sealed(export):
    """With a right checksum, so that the change gets past it."""
    header, *lines = [line.strip() for line in export.split(b"\n") if line.strip()]
    footer = {"checksum": archive._footer(map(archive._digest, lines[:-1])).checksum}
    return b"\n".join([header, *lines[:-1], json.dumps(footer).encode()])


def replay(data, scratch):
    path = scratch / ("input.toml" if b"scenario =" in data else "input.json")
    path.write_bytes(data)
    sessions = [session for source in simulator.load(path).sources for session in read_source(source, [])]
    if sum(len(one.steps) for session in sessions for one in session.conversations) > MAX_REQUESTS:
        return
    for session in sessions:
        for strategy in ("recorded", "default"):
            play(session, strategy)
    if zlib.crc32(data) % WHOLE_RUN_ONE_IN == 0:
        requests = simulator.run(path, "none", jobs=1).requests.height
        simulator.export(path, exported := scratch / "export.gz")
        try:
            assert simulator.run(exported, "none", jobs=1).requests.height == requests
        except InputError as error:
            raise AssertionError("we cannot read our own export") from error


def open_baseline(data, scratch):
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        document = json.loads(data)
        document.pop("checksum", None)
        data = json.dumps(document | {"checksum": baseline._checksum(document)}).encode()
    (path := scratch / "baseline.json").write_bytes(data)
    snapshot = baseline.read_baseline(path)
    as_markdown(judge(snapshot, snapshot, make_limits({}, {}, {}), "check"))


def open_results(data, scratch):
    shutil.copytree(TABLES, folder := scratch / "tables", dirs_exist_ok=True)
    (folder / "needs.parquet").write_bytes(data)
    simulator.Results.read(folder).needs.height  # noqa: B018
