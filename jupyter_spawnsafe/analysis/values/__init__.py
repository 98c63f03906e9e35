"""Abstract values, and the heap that holds them."""
