"""The MLIR of 2020 to 2022."""
