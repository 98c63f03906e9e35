"""A class that needs run-time values cannot move. Its instances get a `__reduce__` that makes the class again."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Function, Site, Values, instances, present
from jupyter_spawnsafe.analysis.values.graph import changes_to, parts_of
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.placement import evaluated_names
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.scopes import ImportNode, Scopes, own_nodes, parameters
from jupyter_spawnsafe.syntax.tree import all_nodes, dotted, string_value

_OWN_PICKLING = ("__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__", "__new__", "__slots__")
_KEEP_MORE_THAN_ATTRIBUTES = ("builtins", "collections", "enum", "functools")
_PLAIN_BASES = ("builtins.object", "collections.abc.")


def pure_factory(node: ast.ClassDef, around: list[ast.AST], captured: list[str]) -> ast.FunctionDef | None:
    """The top-level function around a class, if all that it does is to make that class from its parameters."""
    factory, *outside = around
    if outside or not isinstance(factory, ast.FunctionDef) or factory.decorator_list:
        return None
    signature = factory.args
    if signature.vararg or signature.kwarg or signature.kwonlyargs:
        return None
    *before, last = factory.body
    if not (isinstance(last, ast.Return) and last.value and dotted(last.value) == node.name):
        return None
    if not all(statement is node or _is_declaration(statement) for statement in before):
        return None
    names = [parameter.arg for parameter in parameters(signature)]
    bound = Scopes().inside(factory).bound
    if not all(name in captured and len(bound[name]) == 1 for name in names):
        return None
    return factory if all(name in bound for name in captured) else None


def _is_declaration(node: ast.stmt) -> bool:
    return isinstance(node, ImportNode) or (isinstance(node, ast.Expr) and string_value(node.value) is not None)


def check_factory(site: Site, copies: list[Class], captured: list[str], programs: Sequence[Facts]) -> None:
    """Raise unless an instance of a class that is made again, with the same attributes, is as good as the original."""
    assert isinstance(site.node, ast.ClassDef)
    used = f"`{captured[0]}`, which is known only at run time" if captured else "what its function imports"
    for cls in copies:
        for reason in (*_own_pickling(cls), *_unsteady_inputs(cls, captured), *_identity_uses(cls, programs)):
            raise Blocker(site, f"the local class `{site.node.name}` uses {used}, and {reason}")


def _own_pickling(cls: Class) -> Iterator[str]:
    for ancestor in cls.lineage:
        for name in _OWN_PICKLING:
            if name in ancestor.attrs:
                yield f"it has its own `{name}`"
    members = {name for ancestor in cls.lineage for name in ancestor.attrs}
    if "__getattr__" in members and "__setstate__" not in members:
        yield "its `__getattr__` may run, and fail, as a worker loads an instance"
    for base in cls.library_bases:
        has_contents = package_of(base) in _KEEP_MORE_THAN_ATTRIBUTES and not base.startswith(_PLAIN_BASES)
        if has_contents or base == "typing.NamedTuple" or base not in libraries.KEEPS_ATTRIBUTES:
            what = "one of its bases" if base == "unknown" else f"its base `{base}`"
            yield f"{what} is not known to keep all its state in attributes"


def _unsteady_inputs(cls: Class, captured: list[str]) -> Iterator[str]:
    """A worker makes the class from its inputs as they are when they are sent, and not as they were."""
    evaluated = {use.id for use in evaluated_names(cls.site.node)}
    for name in sorted(evaluated):
        if any(event.time > cls.allocated for event in changes_to(values_of(cls, name), certain_only=True)):
            yield f"`{name}` changes after the class is made"
    for name in captured:
        if any(obj.cls is cls for obj in instances(parts_of(values_of(cls, name)))):
            yield f"`{name}` holds an instance of it"


def values_of(definition: Definition, name: str) -> Values:
    """What a name that a definition takes from outside may be."""
    owner = definition.frame.owner_of(name) or definition.frame.module
    return present(owner.attrs.get(name, ()))


def _identity_uses(cls: Class, programs: Sequence[Facts]) -> Iterator[str]:
    """Each copy of an instance gets a class of its own, so nothing may ask which class it has."""
    if cls.sent_itself:
        yield "the class itself is sent"
    if cls.tested:
        yield f"{cls.tested.place} tests for the class"
    if any(_tests_for(cls.site.node, node) for node in all_nodes(cls.site.node)):
        yield "its methods test for the class"
    has_several = len(cls.instances) > 1
    if has_several and cls.fields:
        yield "its instances compare their classes"
    facts = next(facts for facts in programs if cls in facts.definitions.get(cls.site.node, ()))
    for made in facts.definitions.values():
        if any(isinstance(other, Class) and cls in other.lineage[1:] for other in made):
            yield "another class derives from it"
    read = [obj for read in facts.reads.values() for obj in read.values]
    if cls in parts_of([*read, *(obj for values in facts.module_members.values() for obj in values)]):
        yield "workers also have the class as a global"
    # An operator calls methods such as `__eq__`, which the analysis does not follow.
    methods = [member for ancestor in cls.lineage for member in ancestor.attrs.everything()]
    for function in (*facts.worker_definitions, *facts.module_definitions, *methods) if has_several else ():
        if isinstance(function, Function) and any(map(_compares_types, all_nodes(function.node))):
            yield f"`{function.qualname}` compares the classes of objects"


def _tests_for(definition: ast.AST, node: ast.AST) -> bool:
    """Whether the node is an `isinstance` or the like that names the class."""
    assert isinstance(definition, ast.ClassDef)
    if isinstance(node, ast.Compare):
        return definition.name in map(dotted, (node.left, *node.comparators))
    if isinstance(node, ast.Call) and dotted(node.func) in ("isinstance", "issubclass"):
        return any(isinstance(part, ast.Name) and part.id == definition.name for part in own_nodes(node.args[1:]))
    return False


def _compares_types(node: ast.AST) -> bool:
    if isinstance(node, ast.Compare):
        return sum(map(_is_type_of, (node.left, *node.comparators))) > 1
    if isinstance(node, ast.Call) and dotted(node.func) in ("isinstance", "issubclass"):
        return any(map(_is_type_of, own_nodes(node.args[1:])))
    return False


def _is_type_of(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return dotted(node.func) == "type"
    return isinstance(node, ast.Attribute) and node.attr == "__class__"


def add_reduce(
    text: NestedEditor, node: ast.ClassDef, maker: str, arguments: list[str], indent: str, *, has_getstate: bool
) -> None:
    """Give a class the method that sends `maker`, its arguments and the instance's state in place of the class."""
    receiver = "self"
    while receiver in arguments:
        receiver += "_"
    state = f"{receiver}.__getstate__()" if has_getstate else f"{receiver}.__dict__"
    packed = f"({arguments[0]},)" if len(arguments) == 1 else f"({', '.join(arguments)})"
    first, last = node.body[0], node.body[-1]
    margin = text.margin(text.start(first))
    if not margin:  # The body stands on the line of the colon.
        margin = text.margin(text.start(node)) + indent
        colon = len(text.code[: text.start(first)].rstrip())
        text.replace((colon, text.start(first)), f"\n{margin}")
    method = f"def __reduce__({receiver}):\n{margin}{indent}return {maker}, {packed}, {state}"
    if isinstance(last, ast.Pass) and first is last:
        text.replace(text.span(last), method)
    else:
        span = text.start(last), text.with_comment(text.end(last))
        text.replace(span, lambda: f"{text.render(span, moved=True)}\n\n{margin}{method}")


def def_of_maker(name: str, factory: str, arguments: list[str], indent: str) -> str:
    """The function that `__reduce__` names. Pickle gives its result the state."""
    listed = ", ".join(arguments)
    variable = "cls"
    while variable in arguments:
        variable += "_"
    body = [
        f'"""An empty instance for pickle, which cannot find a class from `{factory}` by its name."""',
        f"{variable} = {factory}({listed})",
        f"return {variable}.__new__({variable})",
    ]
    return "\n".join([f"def {name}({listed}):", *(indent + line for line in body)])
