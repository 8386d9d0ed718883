"""Temporary files hold real weights, and must go with the process however it ends."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

WRITING = """
import sys
from pathlib import Path
from tfviz import scratch

with scratch.folder() as folder, scratch.draft(Path(sys.argv[1])):
    Path(folder, "weights").write_text("secret")
    Path(sys.argv[1]).write_text("secret")
    print("ready", flush=True)
    input()
"""
CHECKING = """
import numpy as np, tfviz

kind = "tensor<200x200xf32>"
values = np.arange(40_000, dtype="float32").tobytes().hex()
run = tfviz.lower(f'''func.func @main(%x: {kind}) -> {kind} {{
  %w = "tf.Const"() {{value = dense<"0x{values}"> : {kind}}} : () -> {kind}
  %y = "tf.Mul"(%x, %w) : ({kind}, {kind}) -> {kind}
  return %y : {kind}
}}''')
print("ready" if run.check() else "failed", flush=True)
input()
"""


@contextmanager
def running(script, temporary, *arguments):
    command, pipe = [sys.executable, "-c", script, *map(str, arguments)], subprocess.PIPE
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


def left_in(folder):
    deadline = time.monotonic() + 10
    while any(folder.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return list(folder.iterdir())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_files_and_drafts_go_when_the_process_group_gets_a_signal(ending, tmp_path):
    with running(WRITING, tmp_path, tmp_path / "draft") as process:
        os.killpg(process.pid, ending)
    assert left_in(tmp_path) == []


def test_the_weights_of_a_check_go_when_the_process_and_all_its_descendants_are_killed(tmp_path):
    with running(CHECKING, tmp_path) as process:
        assert 160_000 in [file.stat().st_size for file in tmp_path.rglob("*")]
        assert [folder.stat().st_mode & 0o777 for folder in tmp_path.iterdir()] == [0o700]
        for victim in [*psutil.Process(process.pid).children(recursive=True), process]:
            victim.kill()
    assert left_in(tmp_path) == []


def test_the_next_process_removes_what_a_killed_janitor_left_and_nothing_that_is_in_use(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    (mine := temporary / "tfviz-notebooks").mkdir()
    with running(WRITING, temporary, tmp_path / "first") as first:
        [root] = set(temporary.iterdir()) - {mine}
        [janitor] = [
            one for one in psutil.process_iter(["cmdline"]) if str(root) in (one.info["cmdline"] or ())
        ]
        with running(WRITING, temporary, tmp_path / "second") as second:
            second.communicate(b"\n")
        assert set(temporary.iterdir()) == {root, mine}
        janitor.kill()
        first.kill()
    assert root.exists() and (tmp_path / "first").exists()
    with running(WRITING, temporary, tmp_path / "third") as third:
        third.communicate(b"\n")
    assert sorted(tmp_path.rglob("*")) == [temporary, mine]
