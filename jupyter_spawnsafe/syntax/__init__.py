"""Python text, and nothing of notebooks."""
