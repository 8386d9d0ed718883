"""Holds what is particular to StableHLO, to TOSA and to the `llvm` dialect."""
