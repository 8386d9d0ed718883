"""Time and memory to import each kind of large source: `python benchmarks/sources.py`."""

import json
import sys
import tempfile
import time
from pathlib import Path

from measure import measure

WIDTH = 1024
# 102 layers of this width hold 428 MB, as much as BERT-base.
LAYERS = 102
FILES = ("frozen.pb", "bert.pbtxt", "resnet50.keras", "resnet50")


def write_models(folder: str) -> None:
    import keras
    import numpy as np
    import tensorflow as tf
    import transformers
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    generator = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        y = tf.compat.v1.placeholder(tf.float32, [1, WIDTH], "x")
        for _ in range(LAYERS):
            y = tf.tanh(y @ generator.standard_normal((WIDTH, WIDTH), np.float32))
    tf.io.write_graph(graph, folder, "frozen.pb", as_text=False)
    bert = transformers.TFBertModel(transformers.BertConfig())
    traced = tf.function(lambda x: bert(x)).get_concrete_function(tf.TensorSpec([3, 5], tf.int32))
    tf.io.write_graph(convert_variables_to_constants_v2(traced).graph, folder, "bert.pbtxt", as_text=True)
    resnet = keras.applications.ResNet50(weights=None)
    resnet.save(f"{folder}/resnet50.keras")
    resnet.export(f"{folder}/resnet50", verbose=False)


def open_twice(source: str) -> None:
    from tfviz.sources import open_source

    program = open_source(source).program
    started = time.perf_counter()
    open_source(source)
    print(json.dumps([time.perf_counter() - started, program.weight_bytes, len(program.ir)]))


def main() -> None:
    print("| source | file | weights | IR | cold import | peak memory | import again |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        measure([sys.executable, __file__, "write_models", folder])
        for source in ["bert", *(f"{folder}/{name}" for name in FILES)]:
            size = f"{Path(source).stat().st_size / 1e6:,.0f} MB" if Path(source).is_file() else ""
            seconds, peak, output = measure([sys.executable, __file__, "open_twice", source])
            again, weight_bytes, ir_bytes = json.loads(output)
            print(
                f"| `{Path(source).name}` | {size} | {weight_bytes / 1e6:.0f} MB | {ir_bytes / 1e6:.2f} MB "
                f"| {seconds:.1f} s | {peak / 1e9:.2f} GB | {again * 1000:.1f} ms |"
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        {"write_models": write_models, "open_twice": open_twice}[sys.argv[1]](sys.argv[2])
    else:
        main()
