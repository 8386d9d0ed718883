"""Exports JAX's objects, and Keras models that run on JAX, with the user's own JAX."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfviz.errors import InputError, unknown
from tfviz.record.tensor import Tensor
from tfviz.sources.complaints import complaint
from tfviz.sources.inputs import InputSpec
from tfviz.sources.keras.keras_inputs import KerasInputs, backend_of, is_keras, layer_names
from tfviz.sources.request import Export

_OLDEST = (0, 4, 30)
_SHARED_SIZES = "The model ties its open sizes together, so inputs must agree in those on the same axis."


def is_jax(source: Any) -> bool:
    """Whether `source` is a jitted, lowered or exported function, or a Keras model that runs on JAX."""
    if "jax" not in sys.modules:
        return False
    if is_keras(source):
        return backend_of(source) == "jax"
    return type(source).__module__.partition(".")[0] in ("jax", "jaxlib")


class JaxModel:
    """A source that `is_jax` accepts, with the inputs that the user gave."""

    def __init__(self, source: Any, specs: tuple[InputSpec, ...]) -> None:
        import jax

        if jax.__version_info__[:3] < _OLDEST:
            oldest = ".".join(map(str, _OLDEST))
            raise InputError(
                f"tfviz needs JAX {oldest} or later, and yours is {jax.__version__}. Upgrade it."
            )
        import jax.export

        self._source, self.kind, self.export = source, "jax", Export()
        self.notes: tuple[str, ...] = ()
        self._text: Callable[[], str]
        if isinstance(source, jax.export.Exported):
            self.name, self._text = source.fun_name, source.mlir_module
            self.export = Export(source.platforms.index("cpu") if "cpu" in source.platforms else 0)
        elif isinstance(source, jax.stages.Lowered):
            self.name, self._text = "function", lambda: _with_locations(source.compiler_ir("stablehlo"))
        elif is_keras(source):
            self.name, self.kind, tree = source.name, "keras", sys.modules["keras"].tree
            taken = KerasInputs(source, specs, tree.flatten_with_path, tree.pack_sequence_as)
            self.notes, self._text = taken.notes, lambda: self._exported(taken.call, taken.tensors)
        elif callable(source) and hasattr(source, "lower"):
            self.name, (call, tensors) = getattr(source, "__name__", "function"), _bound(source, specs)
            self._text = lambda: self._exported(call, tensors)
        else:
            raise InputError(
                f"Cannot lower a {type(source).__name__}. Give `jax.jit(function)` with `inputs`, "
                "or the result of `jax.export.export`."
            )

    def text(self) -> str:
        """Returns the model as StableHLO, with its weights as constants. It also sets `export`."""
        return self._text()

    def state(self) -> bytes:
        """Returns a digest of the variables. A jitted function has none, as its trace holds its constants."""
        digest = hashlib.sha1(usedforsecurity=False)
        for values in self._variables():
            digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return digest.digest()

    def scalar_variables(self) -> set[float]:
        return {float(values) for values in self._variables() if not values.ndim}

    def versions(self) -> dict[str, str]:
        used = ("jax", "keras") if self.kind == "keras" else ("jax",)
        return {f"your {name}": sys.modules[name].__version__ for name in used}

    def _variables(self) -> list[np.ndarray]:
        return (
            [np.asarray(variable.value) for variable in self._source.weights] if self.kind == "keras" else []
        )

    def _exported(self, call: Callable[..., Any], tensors: Sequence[Tensor]) -> str:
        import jax

        def traced(*arguments: Any) -> Any:
            return call(*arguments)

        def export(shares_symbols: bool) -> Any:
            scope = jax.export.SymbolicScope()
            shapes = (
                _symbolic(x, "" if shares_symbols else f"x{at}_", scope) for at, x in enumerate(tensors)
            )
            types = map(jax.ShapeDtypeStruct, shapes, (tensor.dtype for tensor in tensors))
            return jax.export.export(jax.jit(traced, keep_unused=True), platforms=["cpu"])(*types)

        if unranked := [tensor.name for tensor in tensors if tensor.shape is None]:
            raise InputError(
                f"JAX needs the rank of {unranked[0]!r}. Give its shape, with ? for an open size."
            )
        can_share = sum(None in (tensor.shape or ()) for tensor in tensors) > 1
        for shares_symbols in (False, True):
            try:
                exported = export(shares_symbols)
                break
            except Exception as error:
                if shares_symbols or not can_share:
                    raise InputError(
                        f"JAX cannot export {self.name}: {complaint(error)} "
                        "Check the inputs, and that the model has no prints or callbacks."
                    ) from None
                self.notes = tuple(dict.fromkeys([*self.notes, _SHARED_SIZES]))
        results = exported.out_tree.unflatten(exported.out_avals)
        outputs = layer_names(self._source, results, len(exported.out_avals)) if self.kind == "keras" else ()
        self.export = Export(0, tuple(tensor.name for tensor in tensors), outputs)
        return str(exported.mlir_module())


def _with_locations(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))


def _symbolic(tensor: Tensor, prefix: str, scope: Any) -> Any:
    """Returns the shape with a symbol for each open size, which is named by `prefix` and its axis."""
    import jax

    sizes = (
        f"{prefix}size{axis}" if size is None else str(size) for axis, size in enumerate(tensor.shape or ())
    )
    return jax.export.symbolic_shape(",".join(sizes), scope=scope)


def _bound(function: Any, specs: tuple[InputSpec, ...]) -> tuple[Callable[..., Any], list[Tensor]]:
    """Returns a function that calls `function` on a flat list of inputs, and the types of those inputs."""
    parameters = inspect.signature(function).parameters
    given = {spec.name: Tensor(spec.name, spec.shape, spec.dtype or "float32") for spec in specs}
    named = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if len(named) == len(parameters) and (
        stranger := next((name for name in given if name not in named), None)
    ):
        raise unknown("input", stranger, named)
    required = [name for name, p in named.items() if p.default is p.empty]
    if not set(required) <= set(given) or (parameters and not given):
        example = ", ".join(f"{name!r}: (1, 3)" for name in required or ["x"])
        raise InputError(
            f"A jitted function does not say what it takes. Give each input a shape: inputs={{{example}}}. "
            "If an argument is a pytree, such as parameters, give the result of `jax.export.export`."
        )
    names = [*(name for name in named if name in given), *(name for name in given if name not in named)]
    takes_more = any(p.kind == p.VAR_POSITIONAL for p in parameters.values())

    def is_positional(name: str) -> bool:
        if name not in named:
            return takes_more
        return name in required and named[name].kind != inspect.Parameter.KEYWORD_ONLY

    def call(*arguments: Any) -> Any:
        pairs = list(zip(names, arguments, strict=True))
        keywords = {name: value for name, value in pairs if not is_positional(name)}
        return function(*(value for name, value in pairs if is_positional(name)), **keywords)

    return call, [given[name] for name in names]
