import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

from tfviz.cli.lab import copy_notebooks

# What each notebook's prose says that it shows.
SHOWS = {
    "01-bert-to-tosa": ["partial", "12 × tf.BatchMatMulV2", "tosa: complete", "match, largest error"],
    "02-five-traps": [
        "inside-executor",
        "'complete'",
        "wrong-tool",
        "unfrozen-variable",
        "`cse` merged distinct",
        "name='shift'",
        "entry-not-main",
        "invalid-ir",
    ],
    "03-keras-to-ethos-u": [
        "Quantize it",
        "ethos-u85-256: complete",
        "match, largest",
        "whole range",
        "CPU operators = 0",
    ],
    "04-jax-to-tosa": ["'partial'", "('wrong-values', 'stablehlo.gather')", "match, largest", "next token"],
    "05-a-faulty-pass": ["tosa: complete", "1 × tosa.tanh at my-fast-tanh", "// RUN:", "\nmatch\n"],
    "06-coverage": ["Small NPU", "tosa.erf", "tf.BatchMatMulV2", "tosa.matmul", "worse"],
}
MARKS = {
    "01-bert-to-tosa": pytest.mark.needs_hub,
    "02-five-traps": pytest.mark.needs_mlir_opt,
    # Their guides take the same steps.
    **dict.fromkeys(("03-keras-to-ethos-u", "05-a-faulty-pass", "06-coverage"), pytest.mark.slow),
}


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=MARKS.get(path.stem, ()))
        for path in sorted((ROOT / "notebooks").glob("*.ipynb"))
    ],
)
def test_a_notebook_is_kept_without_outputs_and_shows_what_it_says(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    copy_notebooks(tmp_path)
    # Binder has neither JAX nor SciPy.
    hiding = "--IPKernelApp.exec_lines=__import__('sys').modules.update(jax=None, scipy=None)"
    resources = {"metadata": {"path": tmp_path}}
    NotebookClient(notebook, timeout=600, resources=resources, extra_arguments=[hiding]).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "\n".join(output.get("text") or output["data"].get("text/plain", "") for output in outputs)
    # An erased progress bar would stay as an empty strip.
    assert "\r" not in shown
    assert [words for words in SHOWS[path.stem] if words not in shown] == []
