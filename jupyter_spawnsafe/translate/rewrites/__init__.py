"""Plain Python that a script has to change, or to mention."""
