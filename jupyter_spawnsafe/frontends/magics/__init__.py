"""`%spawncheck` and `%spawnsafe`."""
