"""A module of the user's own with a function that reads the table, and that no task calls."""

import large_table


def look_up(index):
    return large_table.TABLE[index]
