"""Why each op is left: findings, the probes that give their evidence, and reproducers."""

from tfviz.diagnosis.causes.order import diagnose

__all__ = ["diagnose"]
