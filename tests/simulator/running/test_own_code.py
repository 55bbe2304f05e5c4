"""A user's strategy, wherever it is defined, here and in worker processes; and the package once installed."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, simulate
from support.claude_files import write_corpus

import simulator
from simulator import UsageError

PLAIN_TOKENS = sum(5000 + 500 * index for requests in (5, 6, 7, 8) for index in range(requests))
PADDED_TOKENS = PLAIN_TOKENS + 26 * 7
PAD = """
from simulator import Strategy

class Pad(Strategy):
    def on_start(self, context):
        context.insert("", tokens=size())
"""
SIZE = "def size(): return 7\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


LAYOUTS = {
    "a sibling": ({"lib/mine.py": f"from sizes import size{PAD}", "lib/sizes.py": SIZE}, "lib/mine.py:Pad"),
    "a sibling imported late": (
        {"lib/mine.py": f"def size():\n    import sizes\n    return sizes.size(){PAD}", "lib/sizes.py": SIZE},
        "lib/mine.py:Pad",
    ),
    "a package": (
        {"app/__init__.py": "", "app/mine.py": f"from .sizes import size{PAD}", "app/sizes.py": SIZE},
        "app.mine:Pad",
    ),
    "a file in a package": (
        {"app/__init__.py": "", "app/mine.py": f"from .sizes import size{PAD}", "app/sizes.py": SIZE},
        "app/mine.py:Pad",
    ),
    "a file that imports its package": (
        {"app/__init__.py": "", "app/mine.py": f"from app.sizes import size{PAD}", "app/sizes.py": SIZE},
        "app/mine.py:Pad",
    ),
    "our package's name": ({"strategies.py": SIZE + PAD}, "strategies:Pad"),
}


@pytest.mark.parametrize(
    "layout", [name if name == "a sibling" else pytest.param(name, marks=pytest.mark.slow) for name in LAYOUTS]
)
def test_a_strategy_file_in_the_pool(split_corpus, tmp_path, layout):
    files, reference = LAYOUTS[layout]
    write(tmp_path, files)
    done = simulate(split_corpus, "--strategy", reference, "--strategy", "default", "--jobs", 2, "--json", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert [run["prompt_tokens"] for run in json.loads(done.stdout)] == [PADDED_TOKENS, PLAIN_TOKENS]


def program(corpus):
    return f"{SIZE}{PAD}\nimport simulator\nprint(simulator.run({str(corpus)!r}, Pad, jobs=2).runs['prompt_tokens'][0])"


@pytest.mark.slow
def test_a_strategy_in_a_script_without_a_main_guard(split_corpus, tmp_path):
    write(tmp_path, {"script.py": program(split_corpus)})
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (f"{PADDED_TOKENS}\n", "")


@pytest.mark.slow
def test_a_strategy_in_a_notebook(split_corpus, tmp_path):
    from nbclient import NotebookClient
    from nbformat import v4

    notebook = v4.new_notebook(cells=[v4.new_code_cell(program(split_corpus))])
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert [output["text"] for output in notebook.cells[0].outputs] == [f"{PADDED_TOKENS}\n"]


def test_two_checkouts_in_one_run_each_get_their_own_siblings(tmp_path):
    for size in (1, 2):
        files = {"mine.py": f"from twin_sizes import size{PAD}", "twin_sizes.py": f"def size(): return {size}"}
        write(tmp_path / str(size), files)
    results = simulator.run(
        write_corpus(tmp_path / "corpus", 1), [f"{tmp_path}/{n}/mine.py:Pad" for n in (1, 2)], jobs=1
    )
    assert results.runs["prompt_tokens"].to_list() == [30_000 + 5, 30_000 + 10]


def test_a_strategy_that_changes_folder_moves_no_output(cli, tmp_path):
    write(tmp_path, {"deep/mine.py": f"import os\nos.chdir('deep')\ndef size(): os.chdir('/'); return 1{PAD}"})
    assert cli(write_corpus(tmp_path / "corpus", 1), "--strategy", "deep/mine.py:Pad", "--out", "tables").status == 0
    assert (tmp_path / "tables/runs.parquet").exists()


@pytest.mark.slow
def test_workers_import_nothing_from_the_current_folder(split_corpus, tmp_path):
    write(tmp_path, dict.fromkeys(("random.py", "queue.py", "loky.py", "signal.py"), "open('ran', 'w').close()"))
    done = simulate(split_corpus, "--jobs", 2, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "ran").exists()) == (0, False)


THEIR_PACKAGES = {
    "modules": {"strategies.py": SIZE, "corpora.py": ""},
    "packages with our submodules' names": {
        "strategies/__init__.py": "from strategies.default import size",
        "strategies/default.py": SIZE,
        "corpora/__init__.py": "",
        "corpora/claude_code.py": "",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", THEIR_PACKAGES)
@pytest.mark.parametrize("way", ["command", "script"])
def test_a_project_with_our_packages_names_keeps_them_and_so_do_we(split_corpus, tmp_path, layout, way):
    script = (
        "import simulator, strategies, corpora, mine\n"
        f"print(simulator.run({str(split_corpus)!r}, [mine.Pad, 'default'], jobs=2).runs.write_json())\n"
        "import strategies; assert strategies.size() == 7"
    )
    write(tmp_path, THEIR_PACKAGES[layout] | {"mine.py": f"from strategies import size{PAD}", "script.py": script})
    options = ["--strategy", "mine.py:Pad", "--strategy", "default", "--jobs", 2, "--json"]
    if way == "command":
        done = simulate(split_corpus, *options, cwd=tmp_path)
    else:
        done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [run["prompt_tokens"] for run in json.loads(done.stdout)] == [PADDED_TOKENS, PLAIN_TOKENS]


def test_an_edited_file_is_read_again(tmp_path):
    corpus, totals = write_corpus(tmp_path / "corpus", 1), []
    for size in (1, 2):
        write(tmp_path, {"mine.py": f"def size(): return {size}{PAD}"})
        totals.append(simulator.run(corpus, f"{tmp_path}/mine.py:Pad", jobs=1).runs["prompt_tokens"][0])
    assert totals == [30_000 + 5, 30_000 + 10]


@pytest.mark.parametrize(
    ("text", "message"),
    [("class Pad(:", "SyntaxError"), ("import sys; sys.exit(0)", "SystemExit"), (PAD.replace("Pad", "Pads"), "Pads")],
)
def test_a_file_that_cannot_be_loaded(tmp_path, text, message):
    write(tmp_path, {"mine.py": text})
    with pytest.raises(UsageError, match=message):
        simulator.load_object(f"{tmp_path}/mine.py:Pad")


@pytest.mark.slow
def test_installed_from_git(tmp_path):
    """`.ci/lowest` installs the wheel."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source, programs = tmp_path / "source", tmp_path / "venv/bin"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "results"))
    shutil.copy(ROOT / ".gitignore", source)
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=source)
    run(sys.executable, "-m", "venv", "venv")
    run(programs / "pip", "install", "--no-compile", f"git+{source.as_uri()}")
    shutil.rmtree(source)

    write(work := tmp_path / "work", {"strategies.py": SIZE + PAD})
    strategies = ["--strategy", "strategies.py:Pad", "--strategy", "none", "--strategy", "default"]
    padded, plain, default = json.loads(run(programs / "simulate", *strategies, "--jobs", "2", "--json", cwd=work))
    assert padded["prompt_tokens"] - plain["prompt_tokens"] == 7 * plain["requests"]
    assert default["sessions"] >= 10
    assert default["compactions"] > 0
    shutil.rmtree(tmp_path / "venv")
