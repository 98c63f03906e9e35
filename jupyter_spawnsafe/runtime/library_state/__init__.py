"""What the notebook changed outside its own namespace, which a fresh interpreter would lose."""
