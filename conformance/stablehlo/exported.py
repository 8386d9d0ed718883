"""What JAX makes of its own functions: several ops, which the raising pass may take as one."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from conformance.cases import BOOL, EDGE_KINDS, F32, I32, KINDS, Input, floats
from conformance.stablehlo.cases import ModuleCase


def _exported(function: Callable[..., Any], inputs: tuple[Input, ...]) -> str:
    import jax

    types = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs)
    return jax.export.export(jax.jit(function, keep_unused=True))(*types).mlir_module()


def _case(op: str, name: str, function: Callable[..., Any], *inputs: Input, **settings: Any) -> ModuleCase:
    return ModuleCase(
        f"stablehlo.{op}", f"JAX's {name}", inputs, partial(_exported, function, inputs), **settings
    )


def functions() -> Iterator[ModuleCase]:
    import jax
    from jax import lax
    from jax import numpy as jnp

    x, whole, image = floats(5, 7), Input((5, 7), I32), Input((1, 6, 7, 2), F32, "moderate")
    for suffix, kinds in {"": KINDS, " at the limits": EDGE_KINDS}.items():
        case = partial(_case, kinds=kinds)
        yield case("reduce", f"argmax{suffix}", lambda x: jnp.argmax(x, 1), x)
        yield case("reduce", f"argmin{suffix}", lambda x: jnp.argmin(x, 0), x)
        yield case("reduce", f"argmax of int32{suffix}", lambda x: jnp.argmax(x, 1), whole)
        yield case("sort", f"sort{suffix}", lambda x: (jnp.sort(x, 0), jnp.argsort(x, 1)), x)
        yield case("sort", f"top_k{suffix}", lambda x: lax.top_k(x + 0.25, 3), x)
        yield case("sort", f"descending sort{suffix}", lambda x: lax.top_k(x + 0.25, 7), x)
        yield case("select", f"round{suffix}", jnp.round, x)
        yield case("select", f"relu{suffix}", jax.nn.relu, x)
        yield case("select", f"hard_tanh{suffix}", jax.nn.hard_tanh, x)
        yield case("select", f"relu6{suffix}", jax.nn.relu6, x)
        yield case("select", f"softplus{suffix}", jax.nn.softplus, x)
        yield case("select", f"leaky_relu{suffix}", jax.nn.leaky_relu, x)
        yield case("select", f"sign{suffix}", jnp.sign, x)
    yield _case("reduce", "argmax of booleans", lambda x: jnp.argmax(x, 1), Input((5, 7), BOOL))
    for dtype in (F32, I32):
        divisor = Input((5, 7), dtype, "nonzero")
        for op, function in (("divide", jnp.floor_divide), ("remainder", jnp.remainder)):
            name, dividend = f"{function.__name__} of {dtype}", Input((5, 7), dtype)
            yield _case(op, name, function, dividend, divisor)
            yield from (_case(op, f"{name} by {n}", partial(_by, function, n), dividend) for n in (3, -4))
    yield _case(
        "divide", "floor of a quotient", lambda x, y: jnp.floor(x / y), x, Input((5, 7), F32, "nonzero")
    )
    yield _case("bitcast_convert", "signbit", jnp.signbit, x)
    yield _case("bitcast_convert", "copysign", jnp.copysign, x, x)
    for name in ("cumsum", "cumprod", "cummax"):
        yield _case(
            "reduce_window", name, partial(getattr(lax, name), axis=1), Input((5, 7), F32, "moderate")
        )
    for padding in ("VALID", "SAME"):
        pool = partial(_pool, padding)
        yield _case("reduce_window", f"mean pool, {padding}", lambda x, pool=pool: pool(x) / 9, image)
        yield _case(
            "reduce_window",
            f"mean pool without its padding, {padding}",
            lambda x, pool=pool: pool(x) / pool(jnp.ones_like(x)),
            image,
        )
    ids = Input((2, 3), I32, range(-7, 7))
    for mode in ("clip", "fill", "wrap"):
        yield _case("gather", f"take, {mode}", lambda x, i, mode=mode: jnp.take(x, i, 0, mode=mode), x, ids)
    yield _case("gather", "indexing", lambda x, i: x[i], x, ids)
    yield _case("gather", "indexing by steps", lambda x: x[::2, 1::3], x)
    yield _case(
        "gather",
        "take_along_axis",
        lambda x, i: jnp.take_along_axis(x, i, 1),
        x,
        Input((5, 2), I32, range(7)),
    )
    for method in ("nearest", "bilinear"):
        yield _case(
            "gather", f"resize, {method}", partial(jax.image.resize, shape=(1, 9, 4, 2), method=method), image
        )
    yield _case("scatter", "at[].set", lambda x, i: x.at[i].set(2.0), x, ids)
    yield _case("scatter", "at[].set of a slice", lambda x: x.at[1:3, ::2].set(x[:2, :4]), x)
    yield _case(
        "scatter", "segment_sum", lambda x, i: jax.ops.segment_sum(x, i, 3), x, Input((5,), I32, range(-1, 5))
    )
    yield _case("pad", "reflection", lambda x: jnp.pad(x, 2, "reflect"), x)
    yield _case("case", "cond", lambda x: lax.cond(x[0, 0] > 0, jnp.tanh, jnp.abs, x), x)
    yield _case(
        "case",
        "switch",
        lambda x, i: lax.switch(i, [jnp.tanh, jnp.abs, jnp.negative], x),
        x,
        Input((), I32, range(-1, 4)),
    )
    yield _case("while", "scan", lambda x: lax.scan(lambda h, row: (jnp.tanh(h + row),) * 2, x[0], x)[1], x)
    yield _case("while", "while_loop", lambda x: lax.while_loop(lambda x: x.max() > 1, lambda x: x / 2, x), x)
    yield _case("fft", "rfft", lambda x: jnp.abs(jnp.fft.rfft(x)), Input((3, 8), F32, "moderate"))
    yield _case(
        "fft", "parts of rfft", lambda x: (y := jnp.fft.rfft(x)).real + y.imag, Input((3, 8), F32, "moderate")
    )
    for name in ("erf", "erfc", "asinh", "atan"):
        yield _case("composite", name, getattr(lax, name), x)
    yield _case("composite", "gelu", partial(jax.nn.gelu, approximate=False), x)


def _by(function: Callable[..., Any], divisor: int, x: Any) -> Any:
    return function(x, divisor)


def _pool(padding: str, x: Any) -> Any:
    from jax import lax

    return lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), padding)
