"""How to copy what pickle refuses or copies wrongly. Each reducer stands beside the function that undoes it."""
