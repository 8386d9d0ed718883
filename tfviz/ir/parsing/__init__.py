"""Reads MLIR text: its lexical syntax, its ops in either form, and the types of their values."""
