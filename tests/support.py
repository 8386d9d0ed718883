"""What many tests share: the case files, tracing, and the assertion that a model lowers to right values."""

import importlib.util
from functools import cache
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"


@cache
def case(name):
    """The Python case `name`, as a module with `build()`."""
    spec = importlib.util.spec_from_file_location(name.replace("-", "_"), CASES / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def traced(function, *inputs):
    """The concrete function for these inputs. Each is a shape, an array, or what TensorFlow takes itself."""
    import tensorflow as tf

    def described(one):
        if isinstance(one, np.ndarray):
            return tf.TensorSpec(one.shape, one.dtype)
        return tf.TensorSpec(one) if isinstance(one, list | tuple) else one

    return tf.function(function, autograph=False).get_concrete_function(*map(described, inputs))


def assert_right(source, target="tosa", *repairs, values=None, tolerance=None, **options):
    """Lower with repairs: those named fire, the module is complete, and a check on `values` matches."""
    import tfviz

    run = tfviz.lower(source, target, **{"repair": True} | options)
    assert run.status == "complete" and set(repairs) <= run.repairs.keys(), run
    assert (run.check(values, tolerance=tolerance).outcome, run.status) == ("match", "complete"), (
        run.last_check
    )
    return run


def planted(op, formula):
    """A repair that replaces `op` by `formula(build, *operands)`, for tests that need a wrong lowering."""
    import tfviz

    return tfviz.repair(op, name="planted")(lambda found, build: formula(build, *found.operands))
