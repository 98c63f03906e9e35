"""SQLite connections to files, which a worker opens again, with their cursors and rows.

A connection does not tell how it was made, so it is asked in SQL. What would be missing from a new one is refused.
"""

from __future__ import annotations

import gc
import os
import sqlite3
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType

from jupyter_spawnsafe.objects.contents import instance_dict
from jupyter_spawnsafe.runtime.pickling.reducers import held_files, instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

_PRAGMAS = """automatic_index busy_timeout cache_size foreign_keys full_column_names mmap_size query_only
    read_uncommitted recursive_triggers reverse_unordered_selects short_column_names temp_store trusted_schema
    cell_size_check ignore_check_constraints legacy_alter_table secure_delete synchronous wal_autocheckpoint"""
_OPTIONS = ("row_factory", "text_factory", "isolation_level", "autocommit")
_CATALOGUES = ("function_list", "collation_list")


def reduce(pickler: BasePickler, obj: Any) -> Any:
    if isinstance(obj, sqlite3.Row):
        return _make_row, (type(obj), obj.keys(), tuple(obj))
    if not pickler.is_snapshot:  # A pool pickles its tasks in a thread, which may not touch a connection.
        return NotImplemented
    if isinstance(obj, sqlite3.Cursor):
        return _reduce_cursor(obj)
    return held_files.once(pickler, id(obj), lambda: (obj, _reduce_connection(pickler, obj)))[1]


def _reduce_connection(pickler: BasePickler, connection: sqlite3.Connection) -> Any:
    if _is_closed(connection):
        return _closed, (type(connection),)
    if connection.in_transaction:
        raise TypeError("the connection is in a transaction: commit it first")
    options = {name: getattr(connection, name) for name in _OPTIONS if hasattr(connection, name)}
    if _has_callbacks(connection):
        raise TypeError("the connection has an authorizer, or a handler of traces or progress")
    connection.text_factory = str
    try:
        files, detect_types, pragmas = _describe(pickler, connection)
    finally:
        connection.text_factory = options["text_factory"]
    arguments = (type(connection), files, detect_types, pragmas)
    return _connect, arguments, (options, instance_dict(connection)), None, None, _fill


def _describe(pickler: BasePickler, connection: sqlite3.Connection) -> tuple[Any, int, dict[str, Any]]:
    """The arguments of `_connect` after the class."""
    if _ask(connection, "select 1 from sqlite_temp_master"):
        raise TypeError("the connection has temporary tables, which no other can see")
    paths = {schema: path for _, schema, path in _ask(connection, "pragma database_list") if schema != "temp"}
    if not all(paths.values()):
        raise TypeError("the database is in memory, not in a file")
    if _ask(connection, "pragma locking_mode") == [("exclusive",)]:
        raise TypeError("the connection keeps its database locked")
    pragmas = {name: value for name in _PRAGMAS.split() for (value,) in _ask(connection, f"pragma {name}")}
    if _ask(connection, "select 'a' like 'A'") == [(0,)]:
        pragmas["case_sensitive_like"] = 1
    ((journal,),) = _ask(connection, "pragma journal_mode")
    if journal not in ("wal", "delete"):  # The file says the first, and the second is the default.
        pragmas["journal_mode"] = journal
    files = {}
    for schema, path in paths.items():
        file = held_files.locate(pickler, path)
        can_write = _can_write(connection, schema, pragmas["busy_timeout"])
        files[schema] = (file, "mode=rw" if can_write else _read_mode(path))
    own_files = {schema: (paths[schema], mode) for schema, (_, mode) in files.items()}
    with closing(_connect(sqlite3.Connection, own_files, 0, pragmas)) as fresh:
        if not _catalogue(connection) <= _catalogue(fresh):
            raise TypeError("the connection has functions, collations or extensions of its own")
    return files, _detected_types(connection), pragmas


def _ask(connection: sqlite3.Connection, query: str) -> list[Any]:
    """The rows of a query, as tuples whatever the connection's `row_factory`."""
    with closing(sqlite3.Cursor(connection)) as cursor:
        return cursor.execute(query).fetchall()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_closed(connection: sqlite3.Connection) -> bool:
    try:
        sqlite3.Connection.cursor(connection)
    except sqlite3.ProgrammingError as error:
        if "closed" in str(error):
            return True
        raise instances.LeftBehindError("the connection belongs to another thread") from error
    return False


def _has_callbacks(connection: sqlite3.Connection) -> bool:
    """Whether it holds a function other than its factories. Only the collector is shown those."""
    known = [connection.row_factory, connection.text_factory, *(instance_dict(connection) or {}).values()]
    held = [part for part in gc.get_referents(connection) if all(part is not each for each in known)]
    return any(type(part) in (FunctionType, MethodType, BuiltinFunctionType) for part in held)


def _catalogue(connection: sqlite3.Connection) -> set[tuple[object, ...]]:
    functions, collations = (_ask(connection, f"pragma {name}") for name in _CATALOGUES)
    return {*functions, *((name,) for _, name in collations)}


def _can_write(connection: sqlite3.Connection, schema: str, patience: int) -> bool:
    """Begin a write that changes nothing, and take it back."""
    version = f"pragma {_quoted(schema)}.user_version"
    ((number,),) = _ask(connection, version)
    _ask(connection, "pragma busy_timeout = 0")
    _ask(connection, "begin")
    try:
        _ask(connection, f"{version} = {number}")
    except sqlite3.OperationalError as error:
        return "readonly" not in str(error)
    finally:
        if connection.in_transaction:
            _ask(connection, "rollback")
        _ask(connection, f"pragma busy_timeout = {patience}")
    return True


def _read_mode(path: str) -> str:
    """A database with a write-ahead log, in a folder that cannot be written, opens only as immutable."""
    address = _uri(path, "mode=ro")
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, timeout=0, uri=True)) as fresh:
        _ask(fresh, "pragma user_version")
        return "mode=ro"
    return "mode=ro" if os.access(os.path.dirname(path), os.W_OK) else "immutable=1"


def _detected_types(connection: sqlite3.Connection) -> int:
    """The `detect_types` that it was made with."""
    flags = 0
    with closing(sqlite3.Cursor(connection)) as cursor:
        if cursor.execute('select 1 as "a [b]"').description[0][0] == "a":
            flags |= sqlite3.PARSE_COLNAMES
    converters = sqlite3.converters
    before = converters.get("TEXT")
    converters["TEXT"] = bytes
    try:
        if any(type(kind) is bytes for (kind,) in _ask(connection, "select type from sqlite_master limit 1")):
            flags |= sqlite3.PARSE_DECLTYPES
    finally:
        del converters["TEXT"]
        if before is not None:
            converters["TEXT"] = before
    return flags


def _uri(path: str, mode: str) -> str:
    return f"{Path(path).absolute().as_uri()}?{mode}"


def _connect(cls: Any, files: dict[str, tuple[str, str]], detect_types: int, pragmas: dict[str, Any]) -> Any:
    connection = sqlite3.Connection.__new__(cls)
    # Any thread of the worker may be the one that loads it.
    options: Any = {"detect_types": detect_types, "check_same_thread": False, "uri": True}
    sqlite3.Connection.__init__(connection, _uri(*files["main"]), **options)
    for schema, file in files.items():
        if schema != "main":
            sqlite3.Cursor(connection).execute("attach ? as ?", (_uri(*file), schema))
    for name, value in pragmas.items():
        _ask(connection, f"pragma {name} = {value}")
    return connection


def _fill(obj: object, state: tuple[dict[str, object], dict[str, object] | None]) -> None:
    options, attributes = state
    for name, value in options.items():
        setattr(obj, name, value)
    if attributes:
        vars(obj).update(attributes)


def _closed(cls: Any) -> Any:
    connection = sqlite3.Connection.__new__(cls)
    sqlite3.Connection.__init__(connection, ":memory:")
    sqlite3.Connection.close(connection)
    return connection


def _reduce_cursor(cursor: sqlite3.Cursor) -> Any:
    """Reduce a cursor that has no rows left. Only the collector is shown the query that it is in the middle of."""
    parts = gc.get_referents(cursor)
    has_next_row = any(type(part) is tuple and part is not cursor.description for part in parts)  # In Python 3.10.
    if has_next_row or any(type(part).__name__ == "Statement" for part in parts):
        raise TypeError("the cursor is in the middle of a query: fetch its rows first")
    names = [column[0] for column in cursor.description or ()]
    options = {"row_factory": cursor.row_factory, "arraysize": cursor.arraysize}
    return _make_cursor, (type(cursor), cursor.connection, names), (options, instance_dict(cursor)), None, None, _fill


def _make_cursor(cls: Any, connection: sqlite3.Connection, names: list[str]) -> Any:
    cursor = sqlite3.Cursor.__new__(cls)
    sqlite3.Cursor.__init__(cursor, connection)
    if names and not _is_closed(connection):  # This gives it the description of its last query.
        sqlite3.Cursor.execute(cursor, f"select {', '.join(f'null as {_quoted(name)}' for name in names)} where 0")
    return cursor


def _make_row(cls: Any, names: list[str], values: tuple[object, ...]) -> Any:
    return cls(_cursor_with(tuple(names)), values)


@lru_cache(maxsize=64)
def _cursor_with(names: tuple[str, ...]) -> Any:
    """A cursor with these columns, from which a row takes its keys."""
    with closing(sqlite3.connect(":memory:")) as connection:
        return _make_cursor(sqlite3.Cursor, connection, list(names))
