"""Logs as build systems, shells and pipes hand them over."""

import gzip
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import CASES

import tfviz
from tfviz.cli import main

CLEAN = (CASES / "hoisted-op.log").read_text()
PREFIXES = {
    "GitHub Actions": "2026-01-02T03:04:{at:02}.{at:07}Z ",
    "gh": "build\tRun tests\t2026-01-02T03:04:{at:02}.0000001Z ",
    "Jenkins": "[2026-01-02T03:04:{at:02}.120Z] ",
    "Docker": "#9 {at}.{at} ",
    "Compose": "app-1  | ",
    "ctest": "14: ",
}
FORMS = {
    **{
        name: "".join(
            f"{prefix.format(at=at)}{line}\n" for at, line in enumerate(CLEAN.splitlines())
        ).encode()
        for name, prefix in PREFIXES.items()
    },
    "web page": CLEAN.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "stray byte": b"building \xff\x81\n" + CLEAN.encode(),
}


def steps_of(path):
    return [(step.name, step.ir) for step in tfviz.load(path).steps]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_steps_of_the_clean_log(form, tmp_path):
    (tmp_path / "build.log").write_bytes(FORMS[form])
    assert steps_of(tmp_path / "build.log") == steps_of(CASES / "hoisted-op.log")


def test_a_pipe_and_standard_input_are_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[FORMS["gzip"]]).start()
    assert steps_of(pipe) == steps_of(CASES / "hoisted-op.log")
    threading.Thread(target=pipe.write_text, args=[CLEAN]).start()
    assert main(["show", str(pipe), "--html", str(tmp_path / "pipe.html")]) == 0
    shown = subprocess.run(
        [sys.executable, "-m", "tfviz", "show", "-"], input=CLEAN, capture_output=True, text=True
    )
    assert "standard input" in shown.stdout and "loop-invariant-code-motion" in shown.stdout


@pytest.mark.parametrize(
    ("content", "cause"), [(FORMS["gzip"][:-20], "cut short"), (b"ML\xefR\x0d", "bytecode")]
)
def test_a_message_names_the_true_cause(content, cause, tmp_path):
    (tmp_path / "module.mlir").write_bytes(content)
    with pytest.raises(tfviz.InputError, match=cause):
        tfviz.load(tmp_path / "module.mlir")


def test_no_dump_of_iree_is_lost(tmp_path):
    (tmp_path / "in.mlir").write_text(
        "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {\n"
        "  %y = arith.mulf %x, %x : tensor<8xf32>\n  return %y : tensor<8xf32>\n}\n"
    )
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]
    command = [
        Path(sys.executable).with_name("iree-compile"),
        "in.mlir",
        *flags,
        "--mlir-print-ir-after-all",
        "-o=out",
    ]
    (tmp_path / "iree.log").write_bytes(
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stderr
    )
    run = tfviz.load(tmp_path / "iree.log")
    assert any("stream.cmd.dispatch" in step.ir for step in run.steps)
    assert not [note for note in run.notes if "left out" in note]


def test_an_overlong_name_gives_one_line(capsys):
    assert (
        main(["show", "x" * 300]) == main(["show", str(CASES / "hoisted-op.log"), "--html", "y" * 300]) == 2
    )
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_an_interrupt_during_the_import_gives_one_line(tmp_path):
    (tmp_path / "msgspec.py").write_text("raise KeyboardInterrupt")
    ended = subprocess.run(
        [sys.executable, "-m", "tfviz", "--help"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ended.stderr == "tfviz: interrupted\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_name_with_an_accent_survives_each_encoding(encoding, tmp_path):
    (tmp_path / "a.mlir").write_text(CLEAN.replace("%value : f64", '%value : f64 loc("größe")'), encoding)
    assert tfviz.load(tmp_path / "a.mlir").steps[0].ops("math.sqrt")[0].origin == "größe"


@pytest.mark.parametrize("text", ["×", "x=3×5", "a×Гози\N{NO-BREAK SPACE}", ""])
def test_valid_utf_8_is_never_taken_for_another_encoding(text):
    assert tfviz.files.decoded(text.encode()) == text
