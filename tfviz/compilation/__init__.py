"""One module through the passes and repairs, step by step, past the ops that break a pass."""
