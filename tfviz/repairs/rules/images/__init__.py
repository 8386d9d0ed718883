"""Windows that slide over images, and resizing."""
