"""The reducers: rebuild `__main__` in each spawned worker."""
