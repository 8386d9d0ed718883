"""The programs that run a lowered module."""
