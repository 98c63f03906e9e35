"""What starts workers, what is pickled for them, and what they run."""
