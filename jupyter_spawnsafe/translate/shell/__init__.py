"""Shell lines: read them, hold back the harmful ones, and write the rest as Python."""
