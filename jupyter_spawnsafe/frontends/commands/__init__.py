"""One module a command. Each has `main(options)`, which returns the exit status."""
