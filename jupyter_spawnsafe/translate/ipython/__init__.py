"""IPython's syntax and magics."""
