"""Code that is given to a library as a string. It is never read."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.facts import Remark
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.given import callables
from jupyter_spawnsafe.analysis.values.abstract import UNKNOWN, Arguments, Instance, Site, instances
from jupyter_spawnsafe.libraries.dotted import last_of


def note_text(run: Interpreter, name: str, arguments: Arguments, global_views: list[Instance], site: Site) -> None:
    """Report a call that runs a string, and let it change the namespaces that it is given."""
    code = arguments.at(0, "stmt")
    if len(callables(code)) == len(code):
        return
    namespaces = [obj for obj in instances(arguments.after(1).everything()) if obj.kind == "dict"]
    own_namespaces = [obj for obj in namespaces if obj not in global_views]
    for namespace in own_namespaces:
        run.containers.put(namespace, UNKNOWN, UNKNOWN)
    run.change(tuple(own_namespaces), site)
    run.escape(tuple(own_namespaces), site)
    message = f"the code that `{last_of(name)}` runs is not read"
    if name == "builtins.exec" and (not namespaces or own_namespaces != namespaces):
        run.give_up(site, message)
    else:
        run.facts.remark(Remark("unread-text", site, message))
