"""LMDB's environments, which a worker opens again, with their databases and the transactions that read them."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from importlib import import_module
from weakref import WeakValueDictionary

from jupyter_spawnsafe.runtime.pickling.reducers import held_files
from jupyter_spawnsafe.runtime.pickling.reducers.instances import LeftBehindError
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_DATA = "data.mdb"
_MAIN = 1  # The number of the database that has no name.
_RECORD_SIZES = (48, 28)  # Of the value under a database's name in the main one, with 64 and 32 bits.
_MOST_DATABASES = 1024
_NEW_DATABASES = 128
_PATIENCE = 10  # Seconds to wait for a writer.

_opened: WeakValueDictionary[object, Any] = WeakValueDictionary()
"""By the identity of their files, those that were opened here. LMDB does not let a process open one twice."""


def _reduce(pickler: Any, obj: Any) -> Any:
    lmdb = sys.modules["lmdb"]
    try:
        if type(obj) is lmdb.Environment:
            return _reduce_environment(pickler, obj)
        if type(obj) is lmdb.Transaction:
            return _reduce_transaction(obj)
        if type(obj) is lmdb._Database:  # What `open_db` returns.
            return _reduce_database(obj)
    except lmdb.Error as error:
        if type(error) is lmdb.Error and "closed" in str(error):
            raise LeftBehindError("it is closed") from error
        raise
    return NotImplemented  # A class of another library, which like these does not name its module.


def _reduce_environment(pickler: Any, environment: Any) -> Any:
    flags, info, name = environment.flags(), environment.info(), environment.path()
    data = held_files.locate(pickler, os.path.join(name, _DATA) if flags["subdir"] else name)
    # It does not tell its `max_dbs`. The name of each database is a key of the main one.
    most = min(environment.stat()["entries"], _MOST_DATABASES) + _NEW_DATABASES
    options = {**flags, "map_size": info["map_size"], "max_readers": info["max_readers"], "max_dbs": most}
    return _open, (data, options)


def _open(data: str, options: dict[str, Any]) -> Any:
    lmdb = import_module("lmdb")
    identity = held_files.identity_of(data)
    with suppress(KeyError, lmdb.Error):
        _opened[identity].info()  # This raises if it has been closed.
        return _opened[identity]
    path = (os.path.dirname(data) or os.curdir) if options["subdir"] else data
    environment = _opened[identity] = lmdb.open(path, create=False, **options)
    return environment


def _reduce_transaction(transaction: Any) -> Any:
    from jupyter_spawnsafe.runtime.adapters import _lmdb_layout

    version = transaction.id()
    environment, database = _lmdb_layout.parts_of_transaction(transaction)
    latest = environment.info()["last_txnid"]
    if version > latest:
        raise held_files.refuse_writer("the transaction")
    if version < latest:
        raise TypeError("the database has been written since this transaction began")
    with transaction.cursor() as cursor:
        has_buffers = type(cursor.key()) is not bytes
    return _begin, (environment, database, has_buffers, version)


def _begin(environment: Any, database: Any, has_buffers: bool, version: int) -> Any:
    # A transaction sees only the databases that were opened before it began.
    if environment.stat()["entries"] <= _MOST_DATABASES:
        with environment.begin() as reader:
            names = list(_possible_names(reader))
        for name in names:
            with suppress(sys.modules["lmdb"].Error):  # It is an ordinary key.
                _open_database(environment, name, {})
    transaction = environment.begin(db=database, buffers=has_buffers)
    if transaction.id() != version:
        raise OSError(f"{environment.path()} has been written since the parent's transaction began")
    return transaction


def _reduce_database(database: Any) -> Any:
    from jupyter_spawnsafe.runtime.adapters import _lmdb_layout

    environment, number = _lmdb_layout.parts_of_database(database)
    if number == _MAIN:
        return _open_database, (environment, None, {})
    flags = database.flags()
    with environment.begin() as transaction:
        names = _possible_names(transaction)
        name = next((name for name in names if _number_of(environment, transaction, name) == number), None)
    if name is None:
        raise TypeError("the database has no name in its environment")
    return _open_database, (environment, name, flags)


def _possible_names(transaction: Any) -> Iterator[bytes]:
    return (name for name, record in transaction.cursor() if len(record) in _RECORD_SIZES)


def _number_of(environment: Any, transaction: Any, name: bytes) -> int | None:
    """The number of a database. If it was not open, it is closed again with the transaction."""
    from jupyter_spawnsafe.runtime.adapters import _lmdb_layout

    try:
        database = environment.open_db(name, txn=transaction, create=False)
    except sys.modules["lmdb"].Error:
        return None
    return _lmdb_layout.parts_of_database(database)[1]


def _open_database(environment: Any, name: bytes | None, flags: dict[str, bool]) -> Any:
    """Where it can write, this waits for any writer. That may be the parent, which may be waiting for this worker."""
    outcome: list[Any] = []

    def attempt() -> None:
        try:
            outcome.append(environment.open_db(name, create=False, **flags))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(_PATIENCE)
    if not outcome:
        raise TimeoutError(f"a transaction that writes to {environment.path()} is open in another process")
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


for _name in ("Environment", "Transaction", "_Database"):
    tables.reducers |= dict.fromkeys((f"builtins.{_name}", f"lmdb.cffi.{_name}"), _reduce)
tables.repairs["Transaction"] = "keep the environment, and begin the transaction in the worker"
