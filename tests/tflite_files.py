"""Writes `.tflite` files op by op, for forms that today's converter does not make, or makes slowly."""

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from tfviz.sources.tflite.schema import DTYPES


def table(name, /, **fields):
    new = getattr(schema, f"{name}T")()
    for key, value in fields.items():
        setattr(new, key, value)
    return new


class FlatModel:
    def __init__(self):
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model = table(
            "Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[table("Buffer")]
        )

    def tensor(self, name, shape, dtype, levels=None, **fields):
        steps = levels and table("QuantizationParameters", scale=[levels[0]], zeroPoint=[levels[1]])
        new = table(
            "Tensor", name=name, shape=list(shape), type=DTYPES.index(dtype), quantization=steps, **fields
        )
        self.graph.tensors.append(new)
        return len(self.graph.tensors) - 1

    def input(self, *arguments):
        self.graph.inputs.append(self.tensor(*arguments))
        return self.graph.inputs[-1]

    def constant(self, values, levels=None):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))
        at = len(self.model.buffers) - 1
        return self.tensor(f"constant{at}", values.shape, values.dtype.name, levels, buffer=at)

    def op(self, kind, inputs, outputs, options="", custom=None, intermediates=None, **fields):
        code = getattr(schema.BuiltinOperator, kind)
        entry = table(
            "OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), customCode=custom
        )
        self.model.operatorCodes.append(entry)
        new = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=outputs)
        new.intermediates = intermediates
        if options:
            new.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            new.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(new)
        return outputs

    def save(self, path, outputs):
        self.graph.outputs = outputs
        flatbuffer_utils.write_model(self.model, str(path))
        return path


def uneven_concatenation(path):
    """A uint8 concatenation that rescales, after an op that lowers."""
    flat, fine, coarse = FlatModel(), (0.01, 99), (0.025, 140)
    x, y = flat.input("x", (2, 3), "uint8", fine), flat.input("y", (2, 5), "uint8", coarse)
    [positive] = flat.op("RELU", [x], [flat.tensor("positive", (2, 3), "uint8", fine)])
    joined = flat.op(
        "CONCATENATION",
        [positive, y],
        [flat.tensor("joined", (2, 8), "uint8", fine)],
        "Concatenation",
        axis=1,
    )
    return flat.save(path, joined)


def softmax(path, dtype="int8", levels=(1 / 256, -128)):
    flat = FlatModel()
    shares = [flat.tensor("shares", (2, 6), dtype, levels)]
    return flat.save(
        path, flat.op("SOFTMAX", [flat.input("x", (2, 6), "int8", (0.04, 3))], shares, "Softmax", beta=1.0)
    )


def lstm(path, is_quantized):
    """Three steps of four units, with the scales that TFLite's quantizer would choose."""
    flat, random, hidden = FlatModel(), np.random.default_rng(0), (1 / 128, -5)

    def weight(*shape):
        values = random.uniform(-1, 1, shape)
        if not is_quantized:
            return flat.constant(values.astype("float32"))
        dtype, scale = ("int8", 1 / 127) if shape[1:] else ("int32", 0.02 / 127)
        return flat.constant(np.round(values / scale).astype(dtype), (scale, 0))

    def typed(dtype, levels):
        return (dtype, levels) if is_quantized else ("float32", None)

    operands = [flat.input("x", (2, 3, 5), *typed("int8", (0.02, 7)))]
    operands += [*(weight(4, size) for size in (5, 4) for _ in range(4)), -1, -1, -1]
    operands += [*(weight(4) for _ in range(4)), -1, -1]
    operands.append(flat.tensor("output state", (2, 4), *typed("int8", hidden), isVariable=True))
    operands.append(flat.tensor("cell state", (2, 4), *typed("int16", (2**-11, 0)), isVariable=True))
    inner = [flat.tensor(f"gate{at}", (0,), "float32") for at in range(4)]
    inner.append(flat.tensor("hidden", (0,), *typed("int8", hidden)))
    outputs = flat.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [*operands, -1, -1, -1, -1],
        [flat.tensor("y", (2, 3, 4), *typed("int8", hidden))],
        "UnidirectionalSequenceLSTM",
        intermediates=inner if is_quantized else None,
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
        cellClip=10.0,
    )
    return flat.save(path, outputs)
