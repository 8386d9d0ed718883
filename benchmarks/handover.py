"""BERT-base to TOSA 1.0, beside the way through TFLite: `python benchmarks/handover.py`."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure

MODEL = "google-bert/bert-base-cased"
PROGRAMS = Path(sys.executable).parent
REPEATS = 3


def through_tflite(folder: str) -> None:
    """TFLite's converter, in a process that ends before Arm's starts. Nothing is checked."""
    subprocess.run([sys.executable, __file__, "to_tflite", f"{folder}/bert.tflite"], check=True)
    arguments = [f"{folder}/bert.tflite", "--bytecode", "-o", f"{folder}/bert.mlirbc"]
    subprocess.run([PROGRAMS / "tosa-converter-for-tflite", *arguments], check=True)


def to_tflite(path: str) -> None:
    import tensorflow as tf
    import transformers
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from transformers.modeling_tf_pytorch_utils import load_pytorch_state_dict_in_tf2_model

    model = transformers.TFBertModel(transformers.AutoConfig.from_pretrained(MODEL), add_pooling_layer=False)
    model.build_in_name_scope()
    # `from_pretrained` cannot read this checkpoint with current safetensors.
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    load_pytorch_state_dict_in_tf2_model(model, weights, tf_inputs={}, allow_missing_keys=True)
    del weights
    function = tf.function(lambda input_ids: model(input_ids).last_hidden_state)
    traced = function.get_concrete_function(tf.TensorSpec((3, 5), tf.int32))
    Path(path).write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([traced], model).convert())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        lower = [
            MODEL,
            "--input",
            "input_ids=3,5",
            "--repair",
            "--check",
            "--json",
            "-o",
            f"{folder}/bert.tosa",
        ]
        commands = [
            [sys.executable, __file__, "through_tflite", folder],
            [str(PROGRAMS / "tfviz"), "lower", *lower],
        ]
        # A shared machine's speed drifts, so the rivals take turns.
        rounds = [
            [measure(command, stderr=subprocess.DEVNULL) for command in commands] for _ in range(REPEATS)
        ]
        assert Path(folder, "bert.mlirbc").exists() and Path(folder, "bert.tosa").exists()
    (detour, detour_peak, _), (seconds, peak, printed) = map(statistics.median_low, zip(*rounds, strict=True))
    assert json.loads(printed)["check"]["outcome"] == "match"
    print("| BERT-base to TOSA 1.0 | time | peak memory | ratio |\n| --- | --- | --- | --- |")
    print(f"| TFLite's converter, then Arm's | {detour:.1f} s | {detour_peak / 1e9:.2f} GB | |")
    ratios = f"{detour / seconds:.1f} times faster, in {peak / detour_peak:.2f} of the memory"
    print(f"| tfviz, with its check | {seconds:.1f} s | {peak / 1e9:.2f} GB | {ratios} |")


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["main"]
    {"main": main, "through_tflite": through_tflite, "to_tflite": to_tflite}[name](*arguments)
