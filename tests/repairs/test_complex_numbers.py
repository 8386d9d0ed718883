"""Complex values, which TOSA lacks: repaired as two real parts, or explained by one finding."""

import ast
import re

import numpy as np
import pytest
import tensorflow as tf
from diagnosing import explained, only
from repair_cases import Case, Draw, assert_repaired

import tfviz

DRAW = Draw(3)
MASK = DRAW.floats(9, 9)


def traced(function, *shape, dtype="float32"):
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape, dtype, "x"))


def denoise(x, mask=MASK):
    spectrum = tf.signal.rfft(x)
    size, phase = tf.abs(spectrum), tf.math.angle(spectrum)
    kept = size * tf.sigmoid(size @ mask if mask is not None else size)
    return tf.signal.irfft(tf.cast(kept, tf.complex64) * tf.exp(1j * tf.cast(phase, tf.complex64)))


def on_parts(function, *parts):
    """A case of a function of complex values, each given as two arrays."""

    def real(*arrays):
        results = tf.nest.flatten(function(*map(tf.complex, arrays[::2], arrays[1::2])))
        return [[tf.math.real(z), tf.math.imag(z)] if z.dtype.is_complex else z for z in results]

    return Case(real, *parts, label=f"from line {function.__code__.co_firstlineno}")


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_a_denoiser_is_complete_and_matches(target):
    run = tfviz.lower(traced(denoise, 1, 16), target, repair=True)
    assert (run.status, run.check().outcome) == ("complete", "match")


def test_transforms():
    signal = tf.signal

    def masked(x):
        frames = signal.stft(x, 12, 4, 16)
        frames *= tf.cast(tf.sigmoid(tf.abs(frames)), tf.complex64)
        return signal.inverse_stft(frames, 12, 4, 16, signal.inverse_stft_window_fn(4))

    def forward(z):
        x = tf.math.real(z)
        return signal.fft(z), signal.fft2d(z), signal.rfft(x, [7]), signal.rfft2d(x, [2, 8]), signal.rfft3d(x)

    def inverse(z):
        return signal.ifft(z), signal.ifft3d(z), signal.irfft2d(z), [signal.irfft(z, [n]) for n in (4, 7, 16)]

    def angles(x):
        spectrum = signal.rfft(x)
        return tf.math.angle(spectrum), tf.math.angle(tf.math.conj(spectrum))

    cases = [on_parts(function, *DRAW.floats(2, 2, 3, 6)) for function in (forward, inverse)]
    # The first and the last bin are negative, with an imaginary part of exactly 0.
    negative = -np.abs(DRAW.floats(4, 8)) - np.float32([5, 0] * 4)
    cases += [Case(masked, DRAW.floats(2, 40)), Case(angles, negative), Case(signal.dct, DRAW.floats(2, 6))]
    cases += [Case(lambda x: tf.abs(signal.fft(tf.cast(x, tf.complex64))), DRAW.floats(4, 8))]
    assert_repaired(cases, "complex-parts")


def test_arithmetic_and_moves():
    def arithmetic(x, y):
        constant = np.complex64([1 + 2j, -3j, 0.5])
        products = tf.matmul(x, y, adjoint_b=True), tf.einsum("bij,bkj->ik", x, y)
        return x + y, x - constant, -x, x * y, x / y, x / constant, tf.square(x), x == y, *products

    def moves(x, y):
        return [
            *(tf.reshape(x, [-1, 2]), x[:, ::-1, 1:], tf.concat([x, y], 1), tf.stack([x, y], -1)),
            *(tf.transpose(x, conjugate=True), tf.where(tf.abs(x) > 1, x, y), tf.gather(x, [1, 0], axis=2)),
            *(tf.pad(x, [[0, 1]] * 3, constant_values=2j), *tf.split(x, 3, 2), tf.reduce_mean(x, 1)),
            *(tf.cast(x, tf.float32), tf.complex(tf.abs(x), 1.0)),
        ]

    cases = [on_parts(function, *DRAW.floats(4, 2, 2, 3)) for function in (arithmetic, moves)]
    assert_repaired(cases, "complex-parts")


def test_the_ends_of_float32():
    ends = np.float32([0, 1, -2, np.inf, -np.inf, np.nan, 2e38, -1e38, 1e-30])
    x, y = (grid.ravel() for grid in np.meshgrid(ends, ends))
    exponents = np.meshgrid(
        np.float32([0, 89, -200, np.inf, -np.inf, np.nan]), np.float32([0, 1, np.inf, np.nan])
    )
    cases = [
        on_parts(lambda z: (tf.abs(z), tf.math.angle(z)), x, y),
        on_parts(tf.exp, *(grid.ravel() for grid in exponents)),
        on_parts(lambda a, b: a * b, x[:80], y[:80], y[1:], x[:0:-1]),
        on_parts(lambda a, b: a / b, *DRAW.floats(4, 8) * np.float32([1e-30, 1, 1e30, 1e38] * 2)),
    ]
    assert_repaired(cases, "complex-parts")


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_large_complex_weights(target, tmp_path):
    real, imaginary = (tf.Variable(DRAW.floats(129, 80) / 99) for _ in range(2))
    source = traced(lambda x: tf.abs(tf.signal.rfft(x) @ tf.complex(real, imaginary)), 2, 256)
    run = tfviz.lower(source, target, repair=True)
    assert (run.status, run.check().outcome) == ("complete", "match")
    run.write(tmp_path / "model.mlirbc")
    weights = real if target == "tosa" else tf.complex(real, imaginary)
    assert weights.numpy().tobytes() in (tmp_path / "model.mlirbc").read_bytes()


def test_without_repairs_one_finding_offers_them():
    finding = only(explained(traced(denoise, 1, 16)))
    assert "no complex numbers" in finding.message and "`repair=True`" in finding.next_step


def test_too_long_a_transform_gets_a_cut_that_works():
    source = traced(lambda x: denoise(x, None), 1, 4096)
    finding = only(explained(source, repair=True))
    assert "2048" in " ".join(finding.evidence)
    cut = {key: ast.literal_eval(text) for key, text in re.findall(r"`(\w+puts)=(.*?)`", finding.next_step)}
    run = tfviz.lower(source, **cut)
    assert run.status == "complete" and "tosa.sigmoid" in run.steps[-1].counts


@pytest.mark.parametrize("repair", [False, True])
def test_complex_inputs_and_outputs_get_one_finding(repair):
    finding = only(
        explained(traced(lambda z: tf.reshape(z * z, [-1]), 2, 3, dtype="complex64"), repair=repair)
    )
    assert "two float tensors" in finding.next_step and "tf.cast" not in finding.next_step
