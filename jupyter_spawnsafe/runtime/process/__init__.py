"""This process: its state, its `__main__`, its output, its hooks, and what it knows of its peers."""
