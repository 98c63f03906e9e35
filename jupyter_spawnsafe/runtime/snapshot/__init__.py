"""The snapshot: the notebook, frozen in the parent as a worker starts, and thawed in the worker."""
