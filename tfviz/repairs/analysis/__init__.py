"""What can be known of a module's values without running it."""
