import os
import shutil
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, settings
from support.claude_files import write_corpus

from simulator.cli import main

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"

settings.register_profile(
    "quick",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
# Shrinking a failed replay can take minutes, so it is asked for: HYPOTHESIS_PROFILE=shrink.
settings.register_profile("shrink", settings.get_profile("quick"), phases=list(Phase))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_ignore_collect(collection_path, config):
    """The quick tests import no framework, not even to leave its tests out."""
    return (collection_path.name.endswith("_against_langchain.py") and "not slow" in config.option.markexpr) or None


@pytest.fixture(autouse=True, scope="session")
def scratch_home(tmp_path_factory):
    """No test may see the user's own agent folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        for folder in ("CACHE", "CONFIG", "DATA", "STATE"):
            patch.delenv(f"XDG_{folder}_HOME", raising=False)
        yield


@pytest.fixture(autouse=True)
def own_cache(request, monkeypatch):
    """No test finds another's kept results, except those on real sessions, which are slow to replay."""
    if "real_transcripts" not in request.fixturenames:
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path.home() / "caches" / uuid.uuid4().hex))
    monkeypatch.setenv("XDG_STATE_HOME", str(Path.home() / "states" / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def real_transcripts():
    if "REAL_TRANSCRIPTS" not in os.environ:
        pytest.skip("set REAL_TRANSCRIPTS to a folder of real sessions")
    return Path(os.environ["REAL_TRANSCRIPTS"])


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run `simulate` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def split_corpus(tmp_path_factory):
    """Four generated sessions, of 26 requests in all, that run as four tasks."""
    return write_corpus(tmp_path_factory.mktemp("split"), padded=True)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if found is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=[*QUIET.split(), "--disable-sync"])
