"""Starting a worker, in the parent and in the worker itself."""
