"""The reducers: rebuild `__main__` once in each spawned worker, then let pickle work by name, as under fork.

docs/runtime.md has the design. Each layer imports only from those below it:

    switch          turns the reducers on and off
    adapters/       one file for each third-party library; no other file names one
    launch/         starts a worker, in the parent and in the worker
    channels/       what is sent later: tasks, results, queue items and saved files
    snapshot/       freezes the notebook as a worker starts, and thaws it there
    library_state/  finds what the notebook changed in other modules
    pickling/       copies what pickle refuses or copies wrongly
    process/        the state of this process
    errors

Every worker imports much of this package, so heavy modules (`typing`, `dataclasses`, `inspect`, `logging`), and those
of ours that few workers need, are imported only where they are used. A user's object may be a proxy, so its kind is
asked with `type()`.
"""
