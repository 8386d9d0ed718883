"""Many models lowered to the same targets: which go through, and what stops the rest."""
