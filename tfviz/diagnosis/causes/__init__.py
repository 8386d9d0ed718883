"""One module for each family of causes. Each takes from the diagnosis the failed_ops that it can explain."""
