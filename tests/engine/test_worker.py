import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from support import CASES

import tfviz
from tfviz import engine
from tfviz.engine import client, selection
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.pipelines import Pass, parse_passes
from tfviz.runner import Job, run

GELU = CASES / "gelu-erf.mlir"
DYNAMIC_SHAPE = """func.func @main(%x: tensor<?x4xf32>) -> tensor<2xi32> {
  %0 = "tf.Shape"(%x) : (tensor<?x4xf32>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}"""


def supervisor():
    return client._supervisors[selection.require()]


def worker_pid():
    return supervisor().idle[-1].pid


def on_the_way_into(pass_name, action):
    """A run in which `action` is given the worker's process id just before one pass."""
    return run(Job(GELU), lambda what, done, total: what == pass_name and action(worker_pid()))


def test_the_worker_stays_warm():
    Compiler().run("module {}", [])
    first = worker_pid()
    Compiler().run("module {}", [Pass("cse")])
    assert worker_pid() == first != os.getpid()


def test_a_segfault_is_reported_and_the_next_call_works():
    with pytest.raises(PassFailure, match="crashed with SIG") as raised:
        Compiler().run(DYNAMIC_SHAPE, parse_passes("tosa-legalize-tf"))
    assert raised.value.kind == "crash"
    assert tfviz.lower(GELU).status == "complete"


def test_a_pass_that_hangs_costs_that_step_alone(monkeypatch):
    def hang(pid):
        monkeypatch.setenv("TFVIZ_PASS_TIMEOUT", "0.5")
        os.kill(pid, signal.SIGSTOP)

    stopped = tfviz.Lowering(on_the_way_into("tosa-legalize-tf", hang))
    monkeypatch.undo()
    assert (stopped.status, stopped.steps[-1].name) == ("failed", "tosa-legalize-tf")
    assert "time limit" in stopped.steps[-1].diagnostic
    assert "tf.Erf" in stopped.steps[-2].ir
    assert tfviz.lower(GELU).status == "complete"


def test_an_interrupt_costs_that_step_alone():
    stopped_workers = []

    def interrupt_while_busy(pid):
        stopped_workers.append(pid)
        os.kill(pid, signal.SIGSTOP)
        threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()

    result = on_the_way_into("tosa-legalize-tf", interrupt_while_busy)
    last = result.record.steps[-1]
    assert result.was_interrupted
    assert (last.name, last.outcome, len(result.record.steps)) == ("tosa-legalize-tf", "failed", 16)
    assert not psutil.pid_exists(stopped_workers[0])
    assert tfviz.lower(GELU).status == "complete"


def test_a_worker_that_died_while_idle_is_replaced_unnoticed():
    def kill(pid):
        os.kill(pid, signal.SIGKILL)
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE or psutil.Process(pid).num_threads() > 1:
            time.sleep(0.01)

    assert tfviz.Lowering(on_the_way_into("inline", kill)).status == "complete"


def test_no_process_outlives_a_killed_caller_and_nothing_is_logged():
    script = (
        f"import sys, tfviz; status = tfviz.lower({str(GELU)!r}).status; "
        "print(status, 'tensorflow' in sys.modules, flush=True); input()"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe, stderr=pipe) as caller:
        assert caller.stdout.readline() == b"complete False\n"
        family = psutil.Process(caller.pid).children(recursive=True)
        caller.kill()
        assert caller.stderr.read() == b""
    _, alive = psutil.wait_procs(family, timeout=10)
    assert len(family) >= 2
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_a_token_that_is_set_later_reaches_the_worker(monkeypatch):
    engine.start()
    monkeypatch.setenv("HF_TOKEN", "set-later")
    engine.start()
    assert psutil.Process(supervisor().process.pid).environ()["HF_TOKEN"] == "set-later"


@pytest.mark.slow
def test_the_callers_choice_of_keras_does_not_reach_a_transformers_model():
    code = """
import tfviz, transformers
from tfviz.sources.huggingface.shrinking import shrink

config = transformers.IdeficsConfig.from_dict(shrink(transformers.IdeficsConfig().to_dict(), "idefics"))
print(tfviz.lower(config, "stablehlo").status)
"""
    environment = {**os.environ, "TF_USE_LEGACY_KERAS": "0"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "complete", done.stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV])
def test_a_worker_that_is_killed_from_outside_is_not_blamed_on_a_pass(number, monkeypatch):
    exchange, victims = client._Worker.exchange, []

    def killed_once(worker, call, timeout):
        if not victims and any(b"cse" in bytes(argument) for argument in call.arguments):
            victims.append(worker.pid)
            os.kill(worker.pid, number)
        return exchange(worker, call, timeout)

    monkeypatch.setattr(client._Worker, "exchange", killed_once)
    run = tfviz.lower(GELU)
    assert (len(victims), run.status, run.findings) == (1, "complete", [])
