"""Runs lowered modules, and compares their values with TensorFlow's."""

from tfviz.checks.checking import Settings, check
from tfviz.checks.reference import TENSORFLOW

__all__ = ["TENSORFLOW", "Settings", "check"]
