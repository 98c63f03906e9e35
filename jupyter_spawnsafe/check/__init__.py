"""Rules, findings, the walk over live objects, and reports.

Called as `jupyter_spawnsafe.check(obj)`, it returns a `Report` of all in `obj` that could not go to a spawned worker.
"""

import sys
from types import ModuleType


class _CallablePackage(ModuleType):
    """Importing this package binds `jupyter_spawnsafe.check` to it, so it has to be the public function as well."""

    def __call__(self, obj: object) -> object:
        from jupyter_spawnsafe.check.live.objects import check

        return check(obj)


sys.modules[__name__].__class__ = _CallablePackage
