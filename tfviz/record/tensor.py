"""The name, shape and type of a model's input or output."""

from dataclasses import dataclass

from tfviz.ir.types import Shape


@dataclass(frozen=True)
class Tensor:
    """An input or output of the model. `shape` is None for an unknown rank."""

    name: str
    shape: Shape | None
    dtype: str
    scale: float | None = None
    zero_point: int | None = None
    """With `scale`, what the integers of a quantized tensor stand for: `scale * (value - zero_point)`."""

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        levels = "" if self.scale is None else f" (scale {self.scale:.6g}, zero point {self.zero_point})"
        return f"{self.name}: {'x'.join(sizes) or 'scalar'} {self.dtype}{levels}"
