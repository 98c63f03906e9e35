"""Live objects: what they hold, how to spell the way to one, whose they are, and how to patch them.

The live checks and the reducers both build on this. Every worker imports it, so it uses only light modules of the
standard library (no `typing`, `dataclasses`, `inspect` or `re`). A user's object may be a proxy that lies about its
class or runs code on any access, so its kind is asked with `type()`, never with `isinstance`.
"""
