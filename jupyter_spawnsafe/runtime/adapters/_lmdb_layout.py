"""Read which environment and database an LMDB object belongs to, which its class of C does not tell.

Where those fields lie is learnt from objects whose parts are known, in a scratch environment. A release in which that
gives no single answer has its transactions and databases refused.
"""

from __future__ import annotations

import ctypes
import tempfile
from functools import cache
from importlib import import_module

from jupyter_spawnsafe.runtime.pickling.reducers.instances import LeftBehindError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

lmdb = import_module("lmdb")
_FIRST_NAMED = 2  # The number of the first database that is opened by name.


def _offset(field: Any, examples: list[tuple[object, int]]) -> int:
    """The one place at which each of these objects holds the value beside it."""
    size = ctypes.sizeof(field)
    places = range(object.__basicsize__, type(examples[0][0]).__basicsize__ - size + 1, size)
    found = [at for at in places if all(field.from_address(id(obj) + at).value == value for obj, value in examples)]
    if len(found) != 1:
        raise TypeError(f"lmdb {lmdb.__version__} does not show which environment this belongs to")
    return found[0]


@cache
def _offsets() -> tuple[int, int, int, int]:
    """Of a transaction's environment and database, and of a database's environment and number."""
    with tempfile.TemporaryDirectory() as folder, lmdb.open(folder, map_size=1 << 20, max_dbs=3) as environment:
        databases = [environment.open_db(name) for name in (b"a", b"b", b"c")]
        transactions = [environment.begin(db=database) for database in databases]
        return (
            _offset(ctypes.c_void_p, [(each, id(environment)) for each in transactions]),
            _offset(ctypes.c_void_p, list(zip(transactions, map(id, databases), strict=True))),
            _offset(ctypes.c_void_p, [(each, id(environment)) for each in databases]),
            _offset(ctypes.c_uint, [(each, number) for number, each in enumerate(databases, _FIRST_NAMED)]),
        )


def _object_at(obj: object, offset: int) -> Any:
    if not ctypes.c_void_p.from_address(id(obj) + offset).value:
        raise LeftBehindError("its environment is closed")
    return ctypes.py_object.from_address(id(obj) + offset).value


def parts_of_transaction(transaction: Any) -> tuple[Any, Any]:
    """The environment and the default database of a transaction that is open."""
    environment, database, _, _ = _offsets()
    return _object_at(transaction, environment), _object_at(transaction, database)


def parts_of_database(database: Any) -> tuple[Any, int]:
    """The environment of a database, and its number there."""
    _, _, environment, number = _offsets()
    return _object_at(database, environment), ctypes.c_uint.from_address(id(database) + number).value
