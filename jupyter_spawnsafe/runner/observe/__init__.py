"""What runs inside the processes of a `verify` run, and records what they produce."""
