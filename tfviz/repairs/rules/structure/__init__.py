"""Functions, control flow and state."""
