"""Small models for the explorer's tests, and ways to point at its parts."""

import re
from functools import cache

import tfviz
from tfviz.ir.parsing.syntax import quote
from tfviz.runner import Job, run

MARKUP = "</script><img src=x onerror=alert(1)>\"'\\N&amp;{{1}}"
LAYERS = 8
_X = "tensor<2x2x3x4xf32>"
_SCORES = "tensor<2x2x3x3xf32>"


def attention(layers=LAYERS, name="net"):
    """Layers in name scopes. Each has a BatchMatMulV2 that breaks the TOSA legalizer, and a spare Tanh."""
    lines = []
    for n in range(layers):
        x = f"%y{n - 1}" if n else "%x"
        ops = {
            "attention/tanh": f'%a{n} = "tf.Tanh"({x}) : ({_X}) -> {_X}',
            "attention/again": f'%b{n} = "tf.Tanh"({x}) : ({_X}) -> {_X}',
            "attention/scores": f'%s{n} = "tf.BatchMatMulV2"(%a{n}, %b{n}) {{adj_y = true}} '
            f": ({_X}, {_X}) -> {_SCORES}",
            "mix/softmax": f'%p{n} = "tf.Softmax"(%s{n}) : ({_SCORES}) -> {_SCORES}',
            "mix/values": f'%y{n} = "tf.BatchMatMulV2"(%p{n}, {x}) : ({_SCORES}, {_X}) -> {_X}',
        }
        lines += [f"{op} loc({quote(f'{name}/layer_{n}/{node}')})" for node, op in ops.items()]
    return "\n".join([f"func.func @main(%x: {_X}) -> {_X} {{", *lines, f"return %y{layers - 1} : {_X}", "}"])


LOOP = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.While"(%x) {body = @step, cond = @goes_on, is_stateless = true} : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func private @step(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
func.func private @goes_on(%x: tensor<4xf32>) -> tensor<i1> {
  %axis = "tf.Const"() {value = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %limit = "tf.Const"() {value = dense<50.0> : tensor<f32>} : () -> tensor<f32>
  %sum = "tf.Sum"(%x, %axis) : (tensor<4xf32>, tensor<1xi32>) -> tensor<f32>
  %less = "tf.Less"(%sum, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  return %less : tensor<i1>
}
"""


def dense_graph():
    """A GraphDef as text: x, MatMul, Relu and Tanh. Its kernel is large enough to get a stand-in."""
    values = " ".join(f"float_val: {(n * 37 % 101 - 50) / 64}" for n in range(400))
    floats = 'attr { key: "%s" value { type: DT_FLOAT } }'
    dtype, typed = floats % "dtype", floats % "T"
    shape = "dim { size: -1 } dim { size: 20 }"
    kernel = f"dtype: DT_FLOAT tensor_shape {{ dim {{ size: 20 }} dim {{ size: 20 }} }} {values}"
    nodes = [
        f'name: "x" op: "Placeholder" {dtype} attr {{ key: "shape" value {{ shape {{ {shape} }} }} }}',
        f'name: "kernel" op: "Const" {dtype} attr {{ key: "value" value {{ tensor {{ {kernel} }} }} }}',
        f'name: "product" op: "MatMul" input: "x" input: "kernel" {typed}',
        f'name: "hidden" op: "Relu" input: "product" {typed}',
        f'name: "y" op: "Tanh" input: "hidden" {typed}',
    ]
    return "".join(f"node {{ {node} }}\n" for node in nodes)


@cache
def lowered(text=None, target="tosa", **options):
    return tfviz.lower(text or attention(), target, **options)


@cache
def record(text=None, target="tosa", **options):
    return run(Job(text or attention(), target, **options)).record


def step(within, name):
    return within.locator(f".step:has(.name:text-is('{name}'))").first


def chosen_step(within):
    return within.locator(".step[aria-selected=true] .name")


def scope(within, path):
    return within.locator(f".scope[data-name='{path}']")


def tab(within, name):
    return within.get_by_role("tab", name=re.compile(f"^{name}"))
