"""Repairs of a source in StableHLO, which spell its ops as `tf` ops.

Most are used twice: after the raising pass on the ops that it left, and before it on its defects.
"""
