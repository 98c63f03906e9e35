"""Check, export and run notebooks whose workers are spawned instead of forked."""
