"""The repair of TFLite's fused LSTM, which Arm's converter does not lower."""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.attributes import filled, integers, scalar
from tfviz.ir.dialects import variables
from tfviz.ir.types import TensorType, tensor_type
from tfviz.record.quantized import LSTM, LSTM_STATES
from tfviz.repairs.builder import Decline
from tfviz.repairs.rules.tflite.fixed_point import TABLE_BITS, FixedPoint, Function, SignedLevels
from tfviz.repairs.rules.tflite.replacing import Substitute, replacing
from tfviz.sources.tflite.replacements import converted_type

# The positions of the op's operands. Each list has the input, forget, cell and output gate.
_KERNELS, _RECURRENT_KERNELS, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_VARIANTS = {"peepholes": range(9, 12), "a projection": range(16, 18), "layer normalization": range(20, 24)}
_CELL_GATE = 2
_MOST_STEPS = 1024
# The validator's level allows no longer list of operands.
_MOST_PARTS = 64
# TFLite holds a gate with 12 bits after the point, and its activation with 15.
_GATE_SCALE, _ACTIVATION_BITS = 2.0**-12, 15


@replacing(LSTM)
def unrolled_lstm(op: Op, substitute: Substitute) -> str:
    """Spells out each step of a fused LSTM, in float or in TFLite's integers. Its state is in variables."""
    _require_plain(op)
    x, is_time_major = substitute.take(op.operands[0]), op.attribute("time_major")
    cell = _IntegerCell(op, substitute) if op.operands[0].quantization else _FloatCell(op, substitute)
    tosa, (first, second, features) = cell.tosa, x.sizes
    # Time is the second of four axes, so that each step is a convolution of one row of pixels.
    x = tosa.reshape(x, (1, first, second, features) if is_time_major else (first, second, 1, features))
    if (steps := x.sizes[1]) > _MOST_STEPS:
        raise Decline(f"it has {steps:,} steps, and at most {_MOST_STEPS:,} are spelled out")
    shape = (x.sizes[0], 1, x.sizes[2], substitute.build.shape(op.results[0])[-1])
    names = [f"lstm{op.index}_{state}" for state in ("output", "cell")]
    states = op.operands[LSTM_STATES]
    kept = {name for name, state in zip(names, states, strict=True) if not _is_computed(state)}
    output, memory = (
        _read_new(substitute, name, state, shape)
        if name in kept
        else tosa.reshape(substitute.take(state), shape)
        for name, state in zip(names, states, strict=True)
    )
    driven, outputs = [cell.driven(x, gate) for gate in range(4)], []
    for step in range(steps):
        gates = [cell.gate(tosa.slice(driven[gate], 1, step, step + 1), output, gate) for gate in range(4)]
        output, memory = cell.updated(gates, memory)
        outputs.append(output)
    for name, state in zip(names, (output, memory), strict=True):
        if name in kept:
            substitute.build.ops(variables.WRITE, [state], [], name=name)
    while len(outputs) > 1:
        outputs = [
            tosa.concat(outputs[at : at + _MOST_PARTS], 1) for at in range(0, len(outputs), _MOST_PARTS)
        ]
    if kept:
        substitute.build.note(
            "An LSTM keeps its state from one call to the next, as in TFLite. Before a new sequence, have "
            "the runtime set the TOSA variables back to their first values."
        )
    return substitute.text([tosa.reshape(outputs[0], op.results[0].sizes)])


def _require_plain(op: Op) -> None:
    given = [x.tensor is not None for x in op.operands]
    variants = [name for name, places in _VARIANTS.items() if any(given[places.start : places.stop])]
    if not given[_KERNELS[0]]:
        variants.append("no input gate")
    if op.attribute("diagonal_recurrent_tensors"):
        variants.append("diagonal recurrent kernels")
    if variants:
        raise Decline(f"it has {variants[0]}, and only the LSTM that Keras makes is spelled out")
    if (activation := op.attribute("fused_activation_function")) != "TANH":
        raise Decline(f"it has the activation {activation}")


def _is_computed(state: Value) -> bool:
    """Returns whether an op sets `state` in each call, so that nothing of the call before is left in it."""
    while state.producer and state.producer.name == "quantfork.stats":
        state = state.producer.operands[0]
    return state.producer is not None and bool(state.producer.operands)


def _read_new(substitute: Substitute, name: str, state: Value, shape: tuple[int, ...]) -> Value:
    """Declares a variable that starts at zero, and returns its value. The import's constant is a dummy."""
    type = converted_type(state).with_shape(shape)
    zero = SignedLevels.of(state).zero if state.quantization else 0
    substitute.module.add(variables.VARIABLE, [], [], variables.declaration(name, type, filled(zero, type)))
    return substitute.build.op(variables.READ, [], type, name=name)


class _LstmCell:
    """The weights of an LSTM, as kernels of convolutions."""

    def __init__(self, op: Op, substitute: Substitute) -> None:
        self.op, self.tosa = op, FixedPoint(substitute.build)
        self._substitute = substitute
        self.kernels, self.recurrent_kernels = (
            [self._kernel(op.operands[at]) for at in places] for places in (_KERNELS, _RECURRENT_KERNELS)
        )
        self.biases = [substitute.take(op.operands[at]) for at in _BIASES]
        self.no_bias = self.tosa.const(np.zeros(self.biases[0].sizes), self.biases[0].element, 1)
        self.clip = op.attribute("cell_clip", 0.0)

    def _kernel(self, weight: Value) -> Value:
        kernel = self._substitute.take(weight)
        if weight.quantization and not self.op.operands[0].quantization:
            kernel = self.tosa.apply("mul", self.tosa.cast(kernel, "f32"), SignedLevels.of(weight).scale)
        return self.tosa.reshape(kernel, (kernel.sizes[0], 1, 1, kernel.sizes[1]))

    def product(self, x: Value, kernel: Value, bias: Value, zero: int = 0) -> Value:
        window = {"pad": integers([0] * 4), "stride": integers([1, 1]), "dilation": integers([1, 1])}
        shape = (*x.sizes[:3], kernel.sizes[0])
        return self.tosa.op("conv2d", [x, kernel, bias], shape, input_zp=scalar(zero, "i32"), **window)


class _FloatCell(_LstmCell):
    def driven(self, x: Value, gate: int) -> Value:
        return self.product(x, self.kernels[gate], self.biases[gate])

    def gate(self, driven: Value, output: Value, gate: int) -> Value:
        total = self.tosa.apply(
            "add", driven, self.product(output, self.recurrent_kernels[gate], self.no_bias)
        )
        return self.tosa.apply("tanh" if gate == _CELL_GATE else "sigmoid", total)

    def updated(self, gates: list[Value], memory: Value) -> tuple[Value, Value]:
        tosa, (admitted, kept, news, shown) = self.tosa, gates
        memory = tosa.apply("add", tosa.apply("mul", kept, memory), tosa.apply("mul", admitted, news))
        if self.clip > 0:
            memory = tosa.op("clamp", [memory], memory.sizes, min_fp=-self.clip, max_fp=self.clip)
        return tosa.apply("mul", shown, tosa.apply("tanh", memory)), memory


class _IntegerCell(_LstmCell):
    """TFLite's arithmetic for 8-bit values and a 16-bit cell state, with tables for its two functions."""

    def __init__(self, op: Op, substitute: Substitute) -> None:
        super().__init__(op, substitute)
        self.input, self.output, self.memory = (
            SignedLevels.of(x) for x in (op.operands[0], *op.operands[LSTM_STATES])
        )
        hidden = tensor_type(op.attributes.get("effective_hidden_scale_intermediate", "")) or TensorType(
            (), ""
        )
        if (self.input.element, self.memory.element) != ("i8", "i16") or hidden.quantization is None:
            raise Decline("it has other integers than 8-bit values and a 16-bit cell state")
        self.hidden = SignedLevels(hidden.quantization.scales[0], hidden.quantization.zero_points[0], "i8")
        self._tables: dict[tuple[float, Function], Value] = {}

    def driven(self, x: Value, gate: int) -> Value:
        sums = self.product(x, self.kernels[gate], self.biases[gate], self.input.zero)
        scale = self.input.scale * SignedLevels.of(self.op.operands[_KERNELS[gate]]).scale / _GATE_SCALE
        return self.tosa.cast(self.tosa.rescale(sums, scale, "i16"), "i32")

    def gate(self, driven: Value, output: Value, gate: int) -> Value:
        tosa, sums = (
            self.tosa,
            self.product(output, self.recurrent_kernels[gate], self.no_bias, self.output.zero),
        )
        scale = (
            self.output.scale
            * SignedLevels.of(self.op.operands[_RECURRENT_KERNELS[gate]]).scale
            / _GATE_SCALE
        )
        total = tosa.rescale(tosa.apply("add", driven, tosa.rescale(sums, scale, "i32")), 1, "i16")
        return self._activated(total, _GATE_SCALE, np.tanh if gate == _CELL_GATE else _sigmoid)

    def updated(self, gates: list[Value], memory: Value) -> tuple[Value, Value]:
        tosa, (admitted, kept, news, shown), scale = self.tosa, gates, self.memory.scale
        old = tosa.product(kept, tosa.cast(memory, "i32"), _ACTIVATION_BITS)
        new = tosa.product(admitted, news, 2 * _ACTIVATION_BITS + round(math.log2(scale)))
        memory = tosa.rescale(tosa.apply("add", old, new), 1, "i16")
        if 0 < (limit := int(self.clip / scale)) < self.memory.limits[1]:
            memory = tosa.op("clamp", [memory], memory.sizes, min_int=-limit, max_int=limit)
        # A table over a wider range would interpolate coarsely, and `tanh` is 1 past a gate's range.
        finer = tosa.rescale(memory, scale / _GATE_SCALE, "i16") if scale > _GATE_SCALE else memory
        hidden = tosa.product(shown, self._activated(finer, min(scale, _GATE_SCALE), np.tanh), 0)
        return tosa.to_levels(hidden, 2.0 ** (-2 * _ACTIVATION_BITS), self.hidden), memory

    def _activated(self, x: Value, scale: float, function: Function) -> Value:
        if (key := (scale, function)) not in self._tables:
            self._tables[key] = self.tosa.table(
                "i16", lambda level: function(level * scale) * 2**_ACTIVATION_BITS
            )
        return self.tosa.halved(self.tosa.look_up(x, self._tables[key]), TABLE_BITS)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-x)))
