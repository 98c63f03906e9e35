"""Repairs a project's Python files in place, with the exporter's proofs and its lifting."""
