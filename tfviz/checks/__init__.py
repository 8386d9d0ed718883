"""Runs lowered modules, and compares their values with TensorFlow's."""

from tfviz.checks.checking import check
from tfviz.checks.reference import TENSORFLOW

__all__ = ["TENSORFLOW", "check"]
