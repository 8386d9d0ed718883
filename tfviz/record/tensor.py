"""The name, shape and type of a model's input or output."""

from dataclasses import dataclass

from tfviz.ir.types import Shape


@dataclass(frozen=True)
class Tensor:
    """An input or output of a model.

    Attributes:
        name: Its name.
        shape: Its sizes, with None for an unknown one. It is None itself for an unknown rank.
        dtype: Its element type, such as "float32".
        scale: For a quantized tensor, the size of a step. A value stands for `scale * (value - zero_point)`.
        zero_point: For a quantized tensor, the integer that stands for 0.
    """

    name: str
    shape: Shape | None
    dtype: str
    scale: float | None = None
    zero_point: int | None = None

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        levels = "" if self.scale is None else f" (scale {self.scale:.6g}, zero point {self.zero_point})"
        return f"{self.name}: {'x'.join(sizes) or 'scalar'} {self.dtype}{levels}"
