"""The former place of `dotted`."""

from jupyter_spawnsafe.libraries.dotted import BUILTINS, last_of, package_of, words

__all__ = ["BUILTINS", "last_of", "package_of", "words"]
