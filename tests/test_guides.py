"""Follows each guide, and compares what its commands print with what it shows."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from manual import Command, File, actions_of
from support import ROOT

from tfviz.cli import main

NEEDS = {"hugging-face": pytest.mark.needs_hub, "generating-text": pytest.mark.needs_hub}
# With the folder of an environment's programs here, every command runs as a process of that environment.
PROGRAMS = os.environ.get("TFVIZ_GUIDE_PROGRAMS")


def run(words, last_status):
    """Returns the exit status. tfviz and scripts run in this process, which has TensorFlow loaded already."""
    if words == ["echo", "$?"]:
        print(last_status)
        return 0
    if words[0] == "tfviz" and not PROGRAMS:
        return main(words[1:])
    if words[0] == "python" and not PROGRAMS:
        runpy.run_path(words[1], run_name="__main__")
        return 0
    finished = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=False)
    print(finished.stdout)
    assert words[0] == "tfviz" or finished.returncode == 0
    return finished.returncode


@pytest.mark.parametrize(
    "guide",
    [
        pytest.param(guide, id=guide.stem, marks=NEEDS.get(guide.stem, ()))
        for guide in sorted((ROOT / "docs" / "guides").glob("*.md"))
    ],
)
def test_a_guide_shows_what_its_commands_print(guide, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", PROGRAMS or str(Path(sys.executable).parent), prepend=os.pathsep)
    status = None
    for action in actions_of(guide):
        if isinstance(action, File):
            Path(action.name).write_text(action.text)
            continue
        status = run(action.words, status)
        printed, errors = capsys.readouterr()
        assert status != 2 and action.agrees_with(printed), f"$ {action.line}\n{printed}{errors}"
    assert status is not None


@pytest.mark.parametrize(
    ("printed", "agrees"),
    [
        ("match, largest error 1e-06. It is off by 0.62%. More", True),
        ("match, largest error 0.5. It is off by 0.61%. More", False),
        ("match, largest error 3e-06. It is off by 80%. More", False),
        ("mismatch, largest error 3e-06. It is off by 0.61%. More", False),
    ],
)
def test_only_rounding_may_differ_from_a_guide(printed, agrees):
    assert Command("", "match, largest error 3e-06. It is off by 0.61%. ...").agrees_with(printed) is agrees
