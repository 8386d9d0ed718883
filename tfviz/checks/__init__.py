"""Runs lowered modules, and compares their values with TensorFlow's."""

from tfviz.checks.checking import check
from tfviz.checks.reference import TENSORFLOW
from tfviz.checks.settings import Settings

__all__ = ["TENSORFLOW", "Settings", "check"]
