"""What a live model of another TensorFlow needs. `tests/separate` runs such a TensorFlow."""

import collections
import dataclasses
import gc
import random

import h5py
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from importing import assert_computes
from tensorflow.python.util.nest import flatten_with_tuple_paths

import tfviz
from tfviz.errors import InputError
from tfviz.sources.graphs.transfer import Maker
from tfviz.sources.graphs.versions import for_engine
from tfviz.sources.tf.structures import leaves_with_paths

Pair = collections.namedtuple("Pair", "right left")
MAKER = Maker("2.22.1", {"Abs": {"mode": tf.compat.v1.AttrValue(i=1).SerializeToString()}}, {77: "DT_NEXT"})


@dataclasses.dataclass
class Box:
    content: object

    def __tf_flatten__(self):
        return (), (self.content,)

    @classmethod
    def __tf_unflatten__(cls, _, parts):
        return cls(*parts)


class Masked(tf.experimental.ExtensionType):
    values: tf.Tensor
    mask: tf.Tensor


def graph(op="Abs", dtype=1, **numbers):
    attributes = {"T": {"type": dtype}, "_hint": {"i": 3}, **{key: {"i": i} for key, i in numbers.items()}}
    attributes = {key: tf.compat.v1.AttrValue(**value) for key, value in attributes.items()}
    function = {"node_def": [{"name": "inner", "op": op, "attr": attributes}]}
    return tf.compat.v1.GraphDef(library={"function": [function]})


def test_a_new_attribute_is_dropped_where_it_has_its_default():
    assert tf.compat.v1.GraphDef.FromString(for_engine(graph(mode=1).SerializeToString(), MAKER)) == graph()


@pytest.mark.parametrize(
    ("changes", "what"),
    [
        ({"op": "Next"}, "has the op 'Next'"),
        ({"mode": 2}, "sets the attribute 'mode'"),
        ({"dtype": 77}, "has the dtype DT_NEXT"),
    ],
)
def test_whatever_else_is_new_is_named_with_its_version(changes, what):
    with pytest.raises(InputError, match=f"'inner', made with TensorFlow 2.22.1, {what}.*TensorFlow 2.18"):
        for_engine(graph(**changes).SerializeToString(), MAKER)


def test_paths_are_tensorflows_own():
    generator = random.Random(0)
    x = tf.ones(2)
    leaves = [x, None, tf.ragged.constant([[1], []]), tf.sparse.from_dense(x), Masked(x, x)]
    leaves += [tf.RaggedTensorSpec([2, None]), tf.TensorSpec(3)]

    def structure(depth):
        if not depth:
            return generator.choice(leaves)
        a, b = structure(generator.randrange(depth)), structure(depth - 1)
        return generator.choice(
            [[a, b], (a,), {"z": a, "a": b}, Pair(a, b), Box(b), collections.OrderedDict(z=a, a=b)]
        )

    for nested in (structure(3) for _ in range(100)):
        for expands in (False, True):
            paths = [path for path, _ in flatten_with_tuple_paths(nested, expands)]
            assert [path for path, _ in leaves_with_paths(nested, expands)] == paths


def test_a_function_that_was_called_is_lowered_as_it_was_traced():
    factors = [2.0]
    scale = tf.function(lambda Parts, act: act(Parts["a"] * factors[0] + Parts["b"]), autograph=False)
    scale({"a": tf.ones(3), "b": tf.ones(3)}, tf.identity)
    factors[0] = 5.0
    for _ in range(2):
        assert_computes(scale, lambda a, b: a * 2 + b)


def test_a_variable_whose_object_is_gone_keeps_its_value():
    variables = [tf.Variable([1, 2, 3])]
    function = tf.function(lambda x: x + variables[0], autograph=False).get_concrete_function(
        tf.TensorSpec(3, tf.int32)
    )
    variables.clear()
    gc.collect()
    try:
        function(tf.ones(3, tf.int32))
    except tf.errors.OpError:
        # TensorFlow frees the value with the object, and then tfviz must not make one up.
        assert tfviz.lower(function).status != "complete"
    else:
        assert_computes(function, lambda x: x + np.array([1, 2, 3]))


def test_a_file_of_a_later_tf_keras_loads(tmp_path):
    model = tf_keras.Sequential([tf_keras.Input((4,)), tf_keras.layers.Dense(2)])
    model.save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace(
            '"sparse":', '"optional": false, "sparse":'
        )
    assert_computes(tmp_path / "model.h5", model)
