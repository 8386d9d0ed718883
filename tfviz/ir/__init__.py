"""MLIR text as data: parse, build, rewrite and compare. No other package spells IR."""

from tfviz.ir.model import Block, Module, Op, Region, Value
from tfviz.ir.parser import parse

__all__ = ["Block", "Module", "Op", "Region", "Value", "parse"]
