"""Makes the reproducer of a finding, for a pass, a backend or a converter."""
