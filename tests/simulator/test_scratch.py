"""Scratch folders are private, and go however the process ends."""

import os
import signal
import subprocess
import sys

import pytest

from simulator import Scratch

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and modes")
HOLD = "import sys; from simulator.scratch import Scratch; one = Scratch(sys.argv[1]); print(flush=True); input()"


def holder(folder):
    process = subprocess.Popen([sys.executable, "-c", HOLD, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_removes_the_folder_and_still_ends_the_process(tmp_path, name):
    with holder(tmp_path) as process:
        (folder,) = tmp_path.iterdir()
        assert folder.stat().st_mode & 0o777 == 0o700
        process.send_signal(number := getattr(signal, name))
        assert (process.wait(), list(tmp_path.iterdir())) == (-number, [])


def test_a_later_process_removes_what_a_killed_one_left_and_spares_a_living_ones(tmp_path):
    with holder(tmp_path) as living:
        (in_use,) = tmp_path.iterdir()
        with holder(tmp_path) as killed:
            killed.kill()
        for folder in tmp_path.iterdir():
            os.utime(folder, (0, 0))
        Scratch(tmp_path).remove()
        assert list(tmp_path.iterdir()) == [in_use]
        living.terminate()
