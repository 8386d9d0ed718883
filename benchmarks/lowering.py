"""Lowering speed beside the by-hand recipe, in one run: `python benchmarks/lowering.py`."""

import json
import statistics
import sys
import tempfile
import time

from measure import measure

MODEL = "google-bert/bert-base-cased"
INPUTS = {"input_ids": (3, 5)}
REPEATS = 3


def by_hand() -> None:
    """Freeze BERT-base, import it, and make one pipeline call, with no snapshots."""
    import tensorflow as tf
    import transformers
    from tensorflow.python import _pywrap_mlir
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    from tfviz.pipelines import pipeline_text
    from tfviz.targets import TARGETS

    model = transformers.TFBertModel(transformers.AutoConfig.from_pretrained(MODEL))
    model.build_in_name_scope()
    function = tf.function(lambda input_ids: model(input_ids).to_tuple())
    frozen = convert_variables_to_constants_v2(
        function.get_concrete_function(tf.TensorSpec((3, 5), tf.int32))
    )
    graph = frozen.graph.as_graph_def().SerializeToString()
    outputs = ",".join(tensor.op.name for tensor in frozen.outputs)
    try:
        _pywrap_mlir.ImportGraphDef(
            graph, pipeline_text(TARGETS["tosa"].passes), False, "input_ids", "DT_INT32", "3,5", outputs
        )
    except tf.errors.OpError as error:
        # This is where the recipe ends for BERT: the first BatchMatMulV2 breaks tosa-legalize-tf.
        assert "tosa.reshape" in error.message, error.message[:1000]


def warm() -> None:
    """Each lowering has a pipeline that the kernel has not run before, and parses what it makes afresh."""
    import tfviz
    from tfviz.ir import parse

    passes = tfviz.lower(MODEL, inputs=INPUTS).passes
    seconds: dict[str, list[float]] = {"stock": [], "repaired": []}
    for repeat in range(1, 2 * REPEATS):
        for name, times in seconds.items():
            parse.cache_clear()
            started = time.perf_counter()
            other = [*passes, f"canonicalize{{max-iterations={repeat}}}"]
            repr(tfviz.lower(MODEL, inputs=INPUTS, passes=other, repair=name == "repaired"))
            times.append(time.perf_counter() - started)
    print(json.dumps({name: statistics.median(times) for name, times in seconds.items()}))


def deep(layers: str) -> None:
    import transformers

    import tfviz

    print(tfviz.lower(transformers.BertConfig(num_hidden_layers=int(layers)), inputs=INPUTS))


def measured(*command: str, cache: str = "") -> tuple[float, float, str]:
    seconds, peak, printed = measure([sys.executable, *command], cache)
    return seconds, peak / 1e9, printed


def main() -> None:
    lower = ["-m", "tfviz", "lower", MODEL, "--to", "tosa", "--input", "input_ids=3,5"]
    other_passes = "--passes=tf-standard-pipeline,cse,tf-to-tosa-pipeline"
    # A shared machine's speed drifts, so the rivals take turns.
    rounds = []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as cache:
            hand, first = measured(__file__, "by_hand"), measured(*lower, cache=cache)
            second = measured(*lower, other_passes, cache=cache)
            rounds.append((hand, first, second, json.loads(measured(__file__, "warm")[2])))
    hand_runs, cold_runs, second_runs, warm_runs = zip(*rounds, strict=True)
    second_seconds, second_gb, second_printed = statistics.median_low(second_runs)
    hand_seconds, hand_gb, _ = statistics.median_low(hand_runs)
    seconds, gb, printed = statistics.median_low(cold_runs)
    assert "12 × tf.BatchMatMulV2" in printed and "12 × tf.BatchMatMulV2" in second_printed
    again = {name: statistics.median(run[name] for run in warm_runs) for name in ("stock", "repaired")}
    small, large = (measured(__file__, "deep", layers) for layers in ("12", "120"))
    print("| BERT-base to TOSA | time | peak memory | ratio |\n| --- | --- | --- | --- |")
    print(f"| by hand | {hand_seconds:.1f} s | {hand_gb:.2f} GB | |")
    ratios = f"{hand_seconds / seconds:.1f} times faster than by hand, in 1/{hand_gb / gb:.1f} of the memory"
    print(f"| first `tfviz lower` | {seconds:.1f} s | {gb:.2f} GB | {ratios} |")
    ratios = f"{hand_seconds / second_seconds:.0f} times faster than by hand"
    print(f"| second, with other passes | {second_seconds:.1f} s | {second_gb:.2f} GB | {ratios} |")
    ratios = f"{hand_seconds / again['stock']:.0f} times faster than by hand"
    print(f"| in a kernel, with other passes | {again['stock']:.2f} s | | {ratios} |")
    ratios = f"{again['repaired'] / again['stock']:.2f} times the row above"
    print(f"| in a kernel, with repairs | {again['repaired']:.2f} s | | {ratios} |")
    print(f"| cold, 12 layers from a config | {small[0]:.1f} s | {small[1]:.2f} GB | |")
    ratios = f"{large[0] / small[0]:.1f} times the time, {large[1] / small[1]:.1f} times the memory"
    print(f"| cold, 120 layers | {large[0]:.1f} s | {large[1]:.2f} GB | {ratios} |")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["main"]
    {"main": main, "by_hand": by_hand, "warm": warm, "deep": deep}[name](*arguments)
