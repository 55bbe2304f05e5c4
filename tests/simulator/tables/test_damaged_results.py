"""Damaged results are refused, and the next run replaces them."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support.claude_files import write_corpus

import simulator
from simulator import InputError, Results

FORMAT_1 = Path(__file__).parents[1] / "released/8f5a126/tables"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return simulator.run(write_corpus(tmp_path_factory.mktemp("corpus"), 1), "none", jobs=1)


@pytest.fixture
def out(results, tmp_path):
    results.write(tmp_path / "out")
    return tmp_path / "out"


def test_each_table_is_plain_parquet_and_needs_no_other_file(results, out):
    shutil.rmtree(out / ".simulate")
    for name in results.table_names:
        assert pl.read_parquet(out / f"{name}.parquet").equals(results.table(name))
        assert Results.read(out).table(name).equals(results.table(name))


@pytest.mark.parametrize("table", ["runs", "requests", "skips"])
def test_any_changed_bit_is_refused(out, table):
    path, chance = out / f"{table}.parquet", random.Random(0)
    whole = path.read_bytes()
    for place in chance.sample(range(len(whole)), 40):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << chance.randrange(8)]) + whole[place + 1 :])
        with pytest.raises(InputError):
            Results.read(out)


@pytest.mark.parametrize("stored", [None, FORMAT_1], ids=["today", "format 1"])
@pytest.mark.parametrize("table", ["runs", "needs", "tools"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_table_is_named_and_then_replaced(results, out, stored, table, share):
    if stored:
        shutil.copytree(stored, out, dirs_exist_ok=True)
    os.truncate(path := out / f"{table}.parquet", int(share * path.stat().st_size))
    with pytest.raises(InputError, match=f"{table}.parquet is damaged"):
        Results.read(out)
    results.write(out)
    assert Results.read(out).table(table).equals(results.table(table))


def test_a_missing_side_table_is_named(out):
    (out / "tools.parquet").unlink()
    with pytest.raises(InputError, match=r"tools\.parquet"):
        Results.read(out)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_whose_name_is_not_utf8_works(results, tmp_path):
    results.write(folder := tmp_path / os.fsdecode(b"caf\xe9"))
    assert Results.read(folder).requests.equals(results.requests)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_is_told_in_the_systems_words(out):
    program = (
        "import resource, simulator, sys; results = simulator.Results.read(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); results.write(sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-B", "-c", program, out], capture_output=True, text=True)
    assert "File too large. Earlier results are intact." in done.stderr
    assert Results.read(out).runs.height == 1
