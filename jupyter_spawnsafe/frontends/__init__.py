"""The magics, the nbconvert exporter and the command line: options and I/O only."""
