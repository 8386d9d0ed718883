"""What the targets' formats ask of a module: its spelling, its validator, and its files."""
