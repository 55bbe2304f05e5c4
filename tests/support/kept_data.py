"""Counting the work that a run does, and comparing it with a run that keeps nothing."""

import os
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

import simulator
from simulator.keeping.lifetime import one_run_only
from simulator.running import worker
from support import same_tables


@dataclass
class Work:
    reads: int = 0
    replays: int = 0


@contextmanager
def counted(interrupt_at=None):
    """Counts the sources read and the replays made in this process. It can press Ctrl-C at some replay."""
    work, parse, replay_one = Work(), worker.parse, worker.replay_one

    def counted_parse(*arguments):
        work.reads += 1
        return parse(*arguments)

    def counted_replay(*arguments, **options):
        if work.replays == interrupt_at:
            raise KeyboardInterrupt
        work.replays += 1
        return replay_one(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "parse", counted_parse)
        patch.setattr(worker, "replay_one", counted_replay)
        yield work


def checked_run(paths, strategy="default", **options):
    """Run as a command would, and return its work. The tables must equal those of a run that keeps nothing."""
    with one_run_only():
        with counted() as work:
            results = simulator.run(paths, strategy, jobs=1, **options)
        assert same_tables(results, simulator.run(paths, strategy, jobs=1, **options | {"prepared": "off"}))
    return work


def overwrite_unseen(path, old, new):
    """Change a file's content, and leave its size, inode and time of modification as they were."""
    status, data = path.stat(), path.read_bytes()
    assert len(old) == len(new)
    path.write_bytes(data.replace(old, new, 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
