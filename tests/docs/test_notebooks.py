import re
import runpy

import nbformat
import pytest
from support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def assert_clean_outputs(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"] == []


@each_notebook
def test_a_notebook_reads_well_unexecuted(path):
    notebook, text = nbformat.read(path, as_version=4), path.read_text(encoding="utf-8")
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1)), "run `make notebooks`"
    assert_clean_outputs(notebook)
    assert len(text) < 700_000
    assert not re.search(r"""["'\s]/(home|Users|root|tmp|work|var)/""", text)
    assert re.findall(r"^CORPUS\b.*?= (\w+)", "\n".join(cell.source for cell in cells), re.MULTILINE) == ["None"]


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["bundled", "real"])
@each_notebook
def test_a_notebook_runs(path, corpus, request):
    notebook = nbformat.read(path, as_version=4)
    if corpus == "real":
        folder = request.getfixturevalue("real_transcripts") / "claude-code"
        (cell,) = (cell for cell in code_cells(notebook) if "CORPUS = None" in cell.source)
        cell.source = cell.source.replace("CORPUS = None", f"CORPUS = {str(folder)!r}")
    assert_clean_outputs(runpy.run_path(str(ROOT / "notebooks" / "refresh.py"))["execute"](notebook))
