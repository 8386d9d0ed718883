"""StableHLO for inputs whose sizes stay open, such as a batch size or a sequence length."""
