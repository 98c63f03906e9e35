"""Work out, running nothing, what reaches a worker and what workers read."""
