"""A survey as text and as HTML."""
