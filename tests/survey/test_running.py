"""Long work: processes that die, the cache, executors, and real architectures."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
from surveying import write_module

import tfviz
from tfviz.engine import versions
from tfviz.errors import InputError
from tfviz.pipelines import parse_passes
from tfviz.survey import machine
from tfviz.survey.cache import ResultCache
from tfviz.survey.listing import read_models
from tfviz.survey.model import Result, Task


class Interrupted(ThreadPoolExecutor):
    """Runs the first model that it is given, and stands for Ctrl-C at the second."""

    def __init__(self):
        super().__init__(1)
        self.futures = []

    def submit(self, function, *arguments):
        if self.futures:
            second = Future()
            self.futures[0].add_done_callback(lambda _: threading.Timer(0.5, interrupt, [second]).start())
            return second
        self.futures.append(super().submit(function, *arguments))
        return self.futures[0]


def interrupt(future):
    future.set_exception(KeyboardInterrupt())


def workers():
    children = psutil.Process().children()
    return [
        c for c in children if c.status() != psutil.STATUS_ZOMBIE and "tfviz.survey.worker" in c.cmdline()
    ]


def test_a_process_that_dies_costs_one_row(tmp_path):
    def kill_the_first():
        while not workers():
            time.sleep(0.05)
        workers()[0].kill()

    threading.Thread(target=kill_the_first, daemon=True).start()
    table = tfviz.survey(
        ["bert", write_module(tmp_path / "fine.mlir", "add")], workers=1, cache=False
    ).table()
    assert table[["status", "causes"]].values.tolist() == [["failed", "crash"], ["complete", ""]]
    assert not workers()


@pytest.mark.parametrize(
    ("limit", "cause"), [({"timeout": 0.1}, "timeout"), ({"memory": 0.01}, "out-of-memory")]
)
def test_a_model_past_a_limit_is_a_row_and_is_not_cached(tmp_path, limit, cause):
    table = tfviz.survey(["bert", "t5"], ["tosa", "stablehlo"], cache=tmp_path, **limit).table()
    assert list(table.causes) == [cause] * 4
    assert table.error[0].startswith("Stopped")
    assert not list(tmp_path.glob("*/*")) and not workers()


def test_a_model_that_outgrows_its_share_runs_again_with_all_the_memory(monkeypatch):
    monkeypatch.setattr(machine, "spare_memory", lambda: 10_000_000)
    table = tfviz.survey(["bert", "t5"], workers=2, cache=False).table()
    assert all("over 0.01 GB" in error for error in table.error)


@pytest.mark.slow
def test_an_interrupted_survey_resumes_on_a_dask_cluster(tmp_path):
    from distributed import Client, LocalCluster

    models = [write_module(tmp_path / f"{op}.mlir", op) for op in ("add", "sqrt")]
    with Interrupted() as executor, pytest.raises(KeyboardInterrupt):
        tfviz.survey(models, cache=tmp_path / "cache", executor=executor)
    assert not workers()
    (first,) = executor.futures[0].result()

    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, dashboard_address=None, local_directory=tmp_path
    )
    with cluster, Client(cluster) as client:
        resumed = tfviz.survey(models, cache=tmp_path / "cache", executor=client.get_executor())
    assert resumed.record.rows[0].result == first
    assert list(resumed.table().leftover) == ["", "tf.Sqrt ×1"]
    # The executor is shut down, so this can only come from the cache.
    assert tfviz.survey(models, cache=tmp_path / "cache", executor=executor).record == resumed.record


def test_the_cache_is_keyed_on_all_that_affects_a_result(tmp_path, monkeypatch):
    path = write_module(tmp_path / "model.mlir", "add")
    task, result = Task(read_models(path)[0][0], "tosa"), Result("complete", 1.0)
    ResultCache(tmp_path / "cache").put(task, result)

    def kept(**changes):
        return ResultCache(tmp_path / "cache").get(replace(task, **changes))

    assert kept() == kept(model=replace(task.model, name="renamed")) == result
    assert not kept(target="stablehlo") and not kept(repair=True) and not kept(check=True)
    assert not kept(passes=parse_passes("cse"))
    assert not kept(model=replace(task.model, inputs=("x=1",)))
    with monkeypatch.context() as patch:
        patch.setattr(versions, "installed", lambda library: "0.0")
        assert not kept()
    write_module(path, "sqrt")
    assert not kept()


def test_a_damaged_entry_is_a_miss(tmp_path):
    cache, task = ResultCache(tmp_path), Task(read_models("bert")[0][0], "tosa")
    cache.put(task, Result("complete", 1.0))
    (entry,) = tmp_path.glob("*/*")
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole[:40] + bytes([whole[40] ^ 1]) + whole[41:]):
        entry.write_bytes(damaged)
        assert cache.get(task) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["tosa", "wasm"]}, "Unknown target"),
        ({"targets": []}, "no target"),
        ({"passes": "canonicalise"}, "Unknown pass"),
        ({"targets": ["tosa", "llvm"], "passes": "cse"}, "one target"),
        ({"workers": 0}, "whole number"),
        ({"timeout": float("nan")}, "positive number"),
        ({"executor": "dask"}, "get_executor"),
        ({"cache": __file__}, "Cannot keep results"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(options, message):
    with pytest.raises(InputError, match=message):
        tfviz.survey(["bert"], **options)


@pytest.mark.slow
def test_task_heads_at_other_sizes_are_repaired_and_match():
    from transformers import BertConfig, GPT2Config, ViTConfig

    bert = BertConfig(num_hidden_layers=1, architectures=["BertForQuestionAnswering"])
    gpt2 = GPT2Config(n_layer=1, architectures=["GPT2LMHeadModel"])
    vit = ViTConfig(num_hidden_layers=1, architectures=["ViTForImageClassification"])
    models = [
        {"model": bert, "inputs": {"input_ids": (3, 5), "attention_mask": (3, 5)}},
        {"model": gpt2, "inputs": {"input_ids": (2, 33)}},
        {"model": vit, "inputs": {"pixel_values": (2, 3, 224, 224)}},
    ]
    table = tfviz.survey(models, "tosa", repair=True, check=True, workers=1, cache=False).table()
    assert list(table.stock_status) == ["partial"] * 3
    assert (
        table[["status", "check", "checked_on"]].values.tolist()
        == [["complete", "match", "shrunken config"]] * 3
    )
    assert table.inputs[1] == "input_ids=2,33:int32"
