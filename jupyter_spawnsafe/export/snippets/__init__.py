"""Code that exported scripts embed."""
