"""A folder as one program: its root, its import roots, its entry points, and an analysis from each of them."""
