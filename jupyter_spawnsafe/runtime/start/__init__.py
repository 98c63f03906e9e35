"""Starting a worker: freezing the notebook in the parent, and thawing it in the worker."""
