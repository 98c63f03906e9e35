"""Which names a piece of code binds, which it takes from outside, and whether it stands under a `__main__` guard."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast, get_args

from jupyter_spawnsafe.syntax.tree import dotted, string_value

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
DefinitionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
ComprehensionNode = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
ScopeNode = FunctionNode | ast.ClassDef | ComprehensionNode
ImportNode = ast.Import | ast.ImportFrom
LAZY_MODULES = "__lazy_modules__"
"""From Python 3.15 on, an import below this global is lazy if it lists the module."""

# The hot loops test a node's exact type against these, which is faster than `isinstance`.
_SCOPE_TYPES = frozenset(get_args(ScopeNode))
_TYPES_WITHOUT_NAMES = frozenset(
    {ast.Constant, ast.Call, ast.keyword, ast.Assign, ast.Expr, ast.Subscript, ast.BinOp, ast.Tuple}
)


@dataclass
class Scope:
    """The names of one function, class, comprehension or top-level statement."""

    bound: dict[str, list[ast.AST]] = field(default_factory=dict)
    """Its own names, each with the nodes that bind or delete it."""
    free: dict[str, ast.Name] = field(default_factory=dict)
    """Names that it or a scope inside it takes from an enclosing function, or else from the module."""
    global_reads: dict[str, ast.Name] = field(default_factory=dict)
    """Names that it or a scope inside it reads under a `global` statement."""
    global_writes: dict[str, ast.AST] = field(default_factory=dict)
    """Names that it or a scope inside it assigns under a `global` statement."""
    nonlocal_writes: set[str] = field(default_factory=set)
    """Names that it or a scope inside it assigns under a `nonlocal` statement."""
    declared_global: set[str] = field(default_factory=set)
    used: dict[str, ast.Name] = field(default_factory=dict)
    """Every name that it reads, its own too, and those that inner scopes take from it."""
    attributes: set[str] = field(default_factory=set)
    """Attribute names in it and in the scopes inside it."""
    imports: set[str] = field(default_factory=set)
    """Packages that it or a scope inside it imports."""
    yields: bool = False
    awaits: bool = False


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    starred = [parameter for parameter in (arguments.vararg, arguments.kwarg) if parameter]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    """The default of each parameter that has one."""
    positional = [*arguments.posonlyargs, *arguments.args]
    first_with_default = len(positional) - len(arguments.defaults)
    pairs = [
        *zip(positional[first_with_default:], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def annotations_of(node: FunctionNode) -> list[ast.expr]:
    """The annotations of a function's parameters and of its result."""
    found = [parameter.annotation for parameter in parameters(node.args)]
    found.append(getattr(node, "returns", None))
    return [annotation for annotation in found if annotation]


def imported_name(node: ImportNode, alias: ast.alias) -> str:
    """The name that one part of an import binds: `a` for `import a.b`, and `*` for a star import."""
    return alias.asname or alias.name.partition(".")[0]


def is_lazy(node: ImportNode) -> bool:
    """Whether it starts with `lazy`, which is new in Python 3.15."""
    return bool(getattr(node, "is_lazy", False))


def import_target(node: ImportNode, alias: ast.alias) -> str:
    """The full name of what it binds that name to: `a.b` for both `import a.b as b` and `from a import b`."""
    if isinstance(node, ast.ImportFrom):
        return f"{'.' * node.level}{node.module or ''}.{alias.name}"
    if alias.asname:
        return alias.name
    return imported_name(node, alias)


def names_bound_by(node: ast.AST) -> list[str]:
    """The names that a node itself binds or deletes. For an assignment, those nodes are its targets."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, DefinitionNode):
        return [node.name]
    if isinstance(node, ast.arg):
        return [node.arg]
    if isinstance(node, ImportNode):
        return [imported_name(node, alias) for alias in node.names if alias.name != "*"]
    if isinstance(node, (ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
        return [node.name]
    if isinstance(node, ast.MatchMapping) and node.rest:
        return [node.rest]
    return []


def walrus_targets(expression: ast.AST) -> Iterator[ast.Name]:
    """The targets of `:=` that bind in the scope around an expression. Those in its comprehensions do."""
    for node in own_nodes([expression]):
        if isinstance(node, ast.NamedExpr):
            yield node.target
        elif isinstance(node, ComprehensionNode):
            for part in _inner_parts(node):
                yield from walrus_targets(part)


class MainGuard(NamedTuple):
    """An `if` statement with a branch that a worker skips when it imports the module."""

    branch: Literal["body", "orelse"]
    """The branch that only the parent can run. Workers run the other one, and the parent may."""
    is_certain: bool
    """Whether the parent always takes that branch. Behind a second condition it may not."""


def main_guard(node: ast.AST) -> MainGuard | None:
    """Recognise `if __name__ == "__main__":`, also turned round, negated, or joined with other conditions."""
    if not isinstance(node, ast.If):
        return None
    in_worker = _outcome(node.test, "__mp_main__")
    in_parent = _outcome(node.test, "__main__")
    if in_worker is None or in_worker == in_parent:
        return None
    if in_worker:
        return MainGuard("orelse", is_certain=in_parent is False)
    return MainGuard("body", is_certain=in_parent is True)


def is_main_guard(node: ast.AST) -> bool:
    """Whether this is a guard whose body the parent always runs, so that the body can stand in its place."""
    return main_guard(node) == MainGuard("body", is_certain=True)


def _outcome(test: ast.expr, module_name: str) -> bool | None:
    """The truth of a condition where `__name__` is `module_name`. None if it depends on something else."""
    if isinstance(test, ast.Compare):
        return _comparison_outcome(test, module_name)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        operand = _outcome(test.operand, module_name)
        return None if operand is None else not operand
    if isinstance(test, ast.BoolOp):
        operands = [_outcome(value, module_name) for value in test.values]
        deciding = isinstance(test.op, ast.Or)
        if deciding in operands:
            return deciding
        if None not in operands:
            return not deciding
    return None


def _comparison_outcome(test: ast.Compare, module_name: str) -> bool | None:
    if len(test.ops) != 1:
        return None
    operator, name, other = test.ops[0], test.left, test.comparators[0]
    if dotted(other) == "__name__":
        name, other = other, name
    if dotted(name) != "__name__":
        return None
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(other, ast.Tuple | ast.List | ast.Set):
        accepted = [string_value(element) for element in other.elts]
    elif isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        # Neither module name is a part of the other, so `in` between strings asks the same as `==`.
        accepted = [string_value(other)]
    else:
        return None
    # A comparison with another name tells nothing: an imported module has the same one in every process.
    if "__main__" not in accepted or None in accepted:
        return None
    is_negated = isinstance(operator, ast.NotEq | ast.NotIn)
    return (module_name in accepted) != is_negated


def _outer_parts(node: ScopeNode) -> list[ast.AST]:
    """What the enclosing scope evaluates when it reaches `node`."""
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    if isinstance(node, FunctionNode):
        return [*getattr(node, "decorator_list", ()), *defaults(node.args).values(), *annotations_of(node)]
    return [node.generators[0].iter]


def _inner_parts(node: ScopeNode) -> list[ast.AST]:
    """What runs in the scope that `node` opens."""
    if isinstance(node, ast.Lambda):
        return [node.body]
    if isinstance(node, DefinitionNode):
        return list(node.body)
    first, *others = node.generators
    results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    # In Python 3.15's `{**each for each in dicts}` there is no value.
    return [first.target, *first.ifs, *others, *filter(None, results)]


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in the scope where `roots` stand, in source order."""
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        yield node
        kind = type(node)
        if kind in _SCOPE_TYPES:
            stack += _outer_parts(cast(ScopeNode, node))[::-1]
        elif kind is not ast.Name and kind is not ast.Constant:
            for name in kind._fields[::-1]:
                child = getattr(node, name)
                if type(child) is list:
                    stack += [part for part in child[::-1] if isinstance(part, ast.AST)]
                elif name != "ctx" and isinstance(child, ast.AST):
                    stack.append(child)


def own_statements(root: ast.AST) -> list[ast.stmt]:
    """A statement and those in its blocks, but not those in the functions and classes that it defines."""
    found: list[ast.stmt] = []
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.stmt):
            found.append(node)
        if not isinstance(node, DefinitionNode):
            for name in ("finalbody", "orelse", "handlers", "cases", "body"):
                stack += getattr(node, name, ())[::-1]
    return found


class Scopes:
    """Builds the `Scope` of a node, and remembers it."""

    def __init__(self) -> None:
        self._inside: dict[ast.AST, Scope] = {}
        self._around: dict[ast.AST, Scope] = {}

    def inside(self, node: ScopeNode) -> Scope:
        """The scope that a function, class or comprehension opens."""
        if node not in self._inside:
            self._inside[node] = self._build(_inner_parts(node), node)
        return self._inside[node]

    def of_statement(self, node: ast.stmt | ast.expr) -> Scope:
        """What one top-level statement does to the module's names."""
        if node not in self._around:
            self._around[node] = self._build([node], None)
        return self._around[node]

    def _build(self, roots: list[ast.AST], owner: ScopeNode | None) -> Scope:
        scope = Scope()
        declared_nonlocal: set[str] = set()
        free_in_inner_scopes: dict[str, ast.Name] = {}
        if isinstance(owner, FunctionNode):
            scope.bound = {parameter.arg: [parameter] for parameter in parameters(owner.args)}
        for node in own_nodes(roots):
            if type(node) in _TYPES_WITHOUT_NAMES:
                continue
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                scope.used.setdefault(node.id, node)
                continue
            if isinstance(node, ast.Attribute):
                scope.attributes.add(node.attr)
                continue
            for name in names_bound_by(node):
                scope.bound.setdefault(name, []).append(node)
            if isinstance(node, ScopeNode):
                inner = self.inside(node)
                _merge_inner_scope(scope, inner, node)
                for name, use in inner.free.items():
                    free_in_inner_scopes.setdefault(name, use)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                scope.used.setdefault(node.target.id, node.target)
            elif isinstance(node, ast.Global):
                scope.declared_global.update(node.names)
            elif isinstance(node, ast.Nonlocal):
                declared_nonlocal.update(node.names)
            elif isinstance(node, ast.Import):
                scope.imports.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                scope.imports.add((node.module or "").partition(".")[0])
            elif isinstance(node, ast.Yield | ast.YieldFrom):
                scope.yields = True
            elif isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith):
                scope.awaits = True
        scope.used = free_in_inner_scopes | scope.used
        if owner is None:
            scope.free = scope.used
        else:
            _apply_declarations(scope, declared_nonlocal)
            scope.free = _free_names(scope, owner)
        return scope


def _merge_inner_scope(scope: Scope, inner: Scope, node: ScopeNode) -> None:
    scope.global_reads |= inner.global_reads
    scope.global_writes |= inner.global_writes
    scope.nonlocal_writes |= inner.nonlocal_writes
    scope.attributes |= inner.attributes
    scope.imports |= inner.imports
    if isinstance(node, ComprehensionNode):
        scope.awaits |= inner.awaits or any(generator.is_async for generator in node.generators)
        for target in walrus_targets(node):
            scope.bound.setdefault(target.id, []).append(target)


def _apply_declarations(scope: Scope, declared_nonlocal: set[str]) -> None:
    """Take the names that are declared `global` or `nonlocal` out of the scope's own."""
    for name in sorted(scope.declared_global):
        if name in scope.bound:
            scope.global_writes[name] = scope.bound.pop(name)[0]
        if name in scope.used:
            scope.global_reads[name] = scope.used[name]
    for name in sorted(declared_nonlocal & scope.bound.keys()):
        scope.nonlocal_writes.add(name)
        binder = scope.bound.pop(name)[0]
        if isinstance(binder, ast.Name):
            scope.used.setdefault(name, binder)


def _free_names(scope: Scope, owner: ScopeNode) -> dict[str, ast.Name]:
    resolved = set(scope.declared_global)
    # A class body falls back on the outer name, and its methods never see its own.
    if not isinstance(owner, ast.ClassDef):
        resolved.update(scope.bound)
    return {name: use for name, use in scope.used.items() if name not in resolved}
