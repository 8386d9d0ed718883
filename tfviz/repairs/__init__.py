"""Rewrites that take a model through where the stock passes leave, break or miscompile an op."""

from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.catalogue import built_in, defects, lossy
from tfviz.repairs.definition import Defect, Repair, repair
from tfviz.repairs.driver import apply

__all__ = ["Builder", "Decline", "Defect", "Repair", "apply", "built_in", "defects", "lossy", "repair"]
