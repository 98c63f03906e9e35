"""The reducers: rebuild `__main__` once in each spawned worker, then let pickle work by name, as under fork.

`switch` installs the hooks. `start/` freezes the notebook when a worker starts and thaws it there, `state/` finds
what the notebook changed in libraries, and `reducers/` copies what pickle refuses. `messages` and `pools` look after
what is sent later.

Every worker imports most of this package, so heavy modules (`typing`, `dataclasses`, `inspect`, `logging`) are
imported only where they are used. Users' objects may be proxies, so their kind is asked with `type()`.
"""
