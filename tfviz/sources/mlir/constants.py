"""The weights in MLIR text: large constants, constants kept as resources, and elided ones."""

import math
from pathlib import Path

import numpy as np

from tfviz.ir.attributes import dense, filled
from tfviz.ir.constants import blobs
from tfviz.ir.types import TensorType
from tfviz.sources.preparing.standins import LEAST_BLOB_BYTES, StandIns, is_float, is_weight


class Constants:
    """Replaces the weights in MLIR text, and keeps the result in `text`.

    Without `blob_folder` they become stand-ins. With it, large ones become blobs, and elided floats get
    random values from `seed`.
    """

    def __init__(
        self, text: str, blob_folder: Path | None, seed: int, stand_ins: StandIns | None = None
    ) -> None:
        self.stand_ins = stand_ins or StandIns()
        self.elided: list[TensorType] = []
        self._blob_folder = blob_folder
        self._generator = np.random.default_rng(seed)
        self.text = blobs.with_listed_booleans(blobs.replace_large(text, self._replace))

    def _replace(self, type: TensorType, values: np.ndarray | None) -> str:
        if values is None:
            self.elided.append(type)
            if self._blob_folder is None or not type.is_float:
                return filled(self.stand_ins.for_unread(type.sizes, np.dtype(type.dtype)), type)
            values = self._random(type)
        if is_weight(values) and self._blob_folder is None:
            return filled(self.stand_ins.for_weight(values), type)
        is_large = is_weight(values) and values.nbytes >= LEAST_BLOB_BYTES
        return blobs.store(values, self._blob_folder) if is_large and self._blob_folder else dense(values)

    def _random(self, type: TensorType) -> np.ndarray:
        """Returns random weights that keep activations near 1.

        Vectors are positive: they may be variances.
        """
        if sum(size > 1 for size in type.sizes) <= 1:
            values = self._generator.uniform(0.5, 1.5, type.sizes)
        else:
            values = self._generator.standard_normal(type.sizes) / math.sqrt(
                max(math.prod(type.sizes[:-1]), 1)
            )
        return np.asarray(values).astype(np.dtype(type.dtype))

    def notes(self) -> tuple[str, ...]:
        indices = sum(not is_float(np.dtype(type.dtype)) for type in self.elided)
        notes: tuple[str, ...] = (
            f"Constants that the text elides have stand-in values: {len(self.elided)}.",
        )
        if indices:
            notes += (
                f"Elided constants that are not floats became zeros: {indices}. Where one held a shape or an "
                "axis, its users will fail; print the IR again with a higher elision limit.",
            )
        return notes if self.elided else ()
