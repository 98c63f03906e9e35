"""Rules, findings, the walk over live objects, and reports."""
