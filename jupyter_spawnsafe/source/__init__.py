"""Read a notebook or a script, and turn its cells into plain Python."""
