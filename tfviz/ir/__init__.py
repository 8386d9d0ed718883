"""Parses, builds, rewrites and compares MLIR text. No other package writes IR syntax itself."""

from tfviz.ir.model import Block, Module, Op, Region, Value
from tfviz.ir.parsing.parser import parse

__all__ = ["Block", "Module", "Op", "Region", "Value", "parse"]
