"""What many tests share: the case files, tracing, and the assertion that a model lowers to right values."""

import importlib.util
from functools import cache
from pathlib import Path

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
    """The concrete function for these inputs. Each is a shape, an array or a `TensorSpec`."""
    import tensorflow as tf

    specs = [
        tf.TensorSpec(one.shape, one.dtype, getattr(one, "name", None))
        if hasattr(one, "dtype")
        else tf.TensorSpec(one)
        for one in inputs
    ]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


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
