"""What is known of other people's code: one file for each library, and here the indexes over them all.

Each `NameSet` joins the field of the same name from every file. `schema.Library` says what the fields mean.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import lru_cache

from jupyter_spawnsafe.libraries import any_library
from jupyter_spawnsafe.libraries.catalogue import LIBRARIES
from jupyter_spawnsafe.libraries.dotted import NameSet, last_of, package_of, short
from jupyter_spawnsafe.libraries.schema import Library, LiveRole, Refused, WorkerApi
from jupyter_spawnsafe.objects.contents import loaded_class

# Known to be safe, and the exceptions to those families.
_PURE = NameSet(library.pure for library in LIBRARIES)
RETURNS_DATA = NameSet(library.returns_data for library in LIBRARIES)
_SOLVERS = NameSet(library.solvers for library in LIBRARIES)
IMMUTABLE = NameSet(library.immutable for library in LIBRARIES)
ONLY_LOOKS = NameSet(library.only_looks for library in LIBRARIES)
_NEVER_FAILS = NameSet(library.never_fails for library in LIBRARIES)
HARMLESS_STATE = NameSet(library.harmless_state for library in LIBRARIES)
NO_STOCK_WORKERS = NameSet(library.no_stock_workers for library in LIBRARIES)
_THREAD_APIS = NameSet(library.thread_apis for library in LIBRARIES)
_KEEPS_ARGUMENTS = NameSet(library.keeps_arguments for library in LIBRARIES)
STORES_OBJECTS = NameSet(library.stores_objects for library in LIBRARIES)
USES_ARGUMENTS = NameSet(library.uses_arguments for library in LIBRARIES)
IMPURE_WHEN_CALLED = NameSet(library.impure_when_called for library in LIBRARIES)

# What a standalone script rests on, and the exceptions.
_CONTAINED = NameSet(library.contained for library in LIBRARIES)
_STATELESS = NameSet(library.stateless for library in LIBRARIES)
ONLY_READS = NameSet(library.only_reads for library in LIBRARIES)
CALLS_NO_METHODS = NameSet(library.calls_no_methods for library in LIBRARIES)
_FAITHFUL = NameSet(library.faithful for library in LIBRARIES)
_FAITHFUL_MEMBERS = NameSet(library.faithful_members for library in LIBRARIES)
PLAIN_RESULTS = NameSet(library.plain_results for library in LIBRARIES)
KEEPS_ATTRIBUTES = NameSet(library.keeps_attributes for library in LIBRARIES)
CONSTRUCTS_ON_LOAD = NameSet(library.constructs_on_load for library in LIBRARIES)
STORED_ATTRIBUTES = NameSet(library.stored_attributes for library in LIBRARIES)
ARRAY_LIKE = NameSet(library.array_like for library in LIBRARIES)
_REPEATABLE = NameSet(library.repeatable for library in LIBRARIES)
_REPEATABLE_WITH = {name: allowed for library in LIBRARIES for name, allowed in library.repeatable_with.items()}
PREEMPTED_BY = {name: calls.split() for library in LIBRARIES for name, calls in library.preempted_by.items()}
_HARMLESS_VARIABLES = [pattern for library in LIBRARIES for pattern in library.harmless_variables.split()]
SEEDS = NameSet(library.seeds for library in LIBRARIES)
UNFAITHFUL = NameSet(library.unfaithful for library in LIBRARIES)
UNFAITHFUL_KEYWORDS = {name: row.split() for library in LIBRARIES for name, row in library.unfaithful_keywords.items()}
SPOILS_ARGUMENTS = NameSet(library.spoils_arguments for library in LIBRARIES)
LOST_IN_COPIES = {name: row.split() for library in LIBRARIES for name, row in library.lost_in_copies.items()}
UNFAITHFUL_TEXTS = {name: pattern for library in LIBRARIES for name, pattern in library.unfaithful_texts.items()}
_HIDDEN_OBJECTS = NameSet(library.hidden_objects for library in LIBRARIES)
RUNS_TEXT = NameSet(library.runs_text for library in LIBRARIES)
ASSIGNS_GLOBALS = NameSet(library.assigns_globals for library in LIBRARIES)
FREEZES_GLOBALS = NameSet(library.freezes_globals for library in LIBRARIES)

# Workers.
WORKER_APIS = tuple(api for library in LIBRARIES for api in library.worker_apis)
DELAYED_CALLS = tuple(row for library in LIBRARIES for row in library.delayed_calls)
LIKE_MULTIPROCESSING = NameSet(library.like_multiprocessing for library in LIBRARIES)

# Pickling.
REFUSED = {name: row for library in LIBRARIES for row, names in library.refused.items() for name in names.split()}
_REFUSED_FAMILIES = [
    (row, NameSet([names])) for library in LIBRARIES for row, names in library.refused_families.items()
]
REFUSED_MEMBERS = {package for library in LIBRARIES for package in library.refused_members.split()}
MADE_BY = {name: call for library in LIBRARIES for name, call in library.made_by.items()}
REFUSED_BY_SUFFIX = {name: row for library in LIBRARIES for name, row in library.refused_by_suffix.items()}
UNSENDABLE_WITH = {name: texts.split() for library in LIBRARIES for name, texts in library.unsendable_with.items()}
INHERITED_ONLY = NameSet(library.inherited_only for library in LIBRARIES)
UNPICKLERS = {name for library in LIBRARIES for name in library.unpicklers.split()}

# What calls return.
STAR_EXPORTS = {name: meaning for library in LIBRARIES for name, meaning in library.star_exports.items()}
WRAPS_ITERABLE = {name for library in LIBRARIES for name in library.wraps_iterable.split()}
RETURNS_ARGUMENTS = NameSet(library.returns_arguments for library in LIBRARIES)
STORES_PARTIALS = NameSet(library.stores_partials for library in LIBRARIES)
RETURNS_DICTS = NameSet(library.returns_dicts for library in LIBRARIES)
LAZY = NameSet(library.lazy for library in LIBRARIES)
USED_ONCE = {name: keywords.split() for library in LIBRARIES for name, keywords in library.used_once.items()}
_MODELS = NameSet(library.models for library in LIBRARIES)
DEVICES = {name for library in LIBRARIES for name in library.devices.split()}

# Memory.
SHARES_WHEN_SENT = {
    package: library.shares_when_sent
    for library in LIBRARIES
    if library.shares_when_sent
    for package in library.distributions
}
SPLITS_VIEWS = NameSet(library.splits_views for library in LIBRARIES)
MAKES_NEW_ARRAY = NameSet(library.makes_new_array for library in LIBRARIES)
MAPS_FILES = NameSet(library.maps_files for library in LIBRARIES)
MAPS_FILES_ON_REQUEST = NameSet(library.maps_files_on_request for library in LIBRARIES)
VIEWS_BUFFERS = NameSet(library.views_buffers for library in LIBRARIES)
RECORDS_GRADIENTS = NameSet(library.records_gradients for library in LIBRARIES)
GRADIENT_MODES = NameSet(library.gradient_modes for library in LIBRARIES)

# State.
SCOPED_STATE = NameSet(library.scoped_state for library in LIBRARIES)
GENERATORS = {package: row for library in LIBRARIES for package, row in library.generators.items()}
NEVER_DRAWS = NameSet(library.never_draws for library in LIBRARIES)
STATE_SETTERS = NameSet(library.state_setters for library in LIBRARIES)
STATE_HANDLES = NameSet(library.state_handles for library in LIBRARIES)
STATE_OF_ALL_CODE = {package for library in LIBRARIES for package in library.state_of_all_code.split()}
USES_STATE_OF = {package: used.split() for library in LIBRARIES for package, used in library.uses_state_of.items()}
USES_STATE_THROUGH = {name: row.split() for library in LIBRARIES for name, row in library.uses_state_through.items()}
DRAWS_UNSEEN = {package for library in LIBRARIES for package in library.draws_unseen.split()}
SETS_ENVIRONMENT = NameSet(library.sets_environment for library in LIBRARIES)
SETS_PATH = NameSet(library.sets_path for library in LIBRARIES)
UNREPEATABLE = NameSet(library.unrepeatable for library in LIBRARIES)
_WRITES_MODULES = NameSet(library.writes_modules for library in LIBRARIES)
NOTEBOOK_ONLY = tuple(module for library in LIBRARIES for module in library.notebook_only.split())

# Classes and errors.
NAMELESS_BASES = {name for library in LIBRARIES for name in library.nameless_bases.split()}
SPAWN_ERRORS = tuple(pattern for library in LIBRARIES for pattern in library.spawn_errors)

_METHOD_APIS = [api for api in WORKER_APIS if api.any_method or api.methods]
_APIS_BY_NAME: dict[str, list[WorkerApi]] = {}
for _api in WORKER_APIS:
    for _name in _api.names.split():
        _APIS_BY_NAME.setdefault(_name, []).append(_api)
_ENDINGS = [name for name in _APIS_BY_NAME if name.startswith("*")]


def find_api(name: str) -> WorkerApi | None:
    """The row for a dotted name such as `torch.utils.data.dataloader.DataLoader`."""
    *_, owner, last = f".{name}".split(".")
    endings = (key for key in _ENDINGS if last.endswith(key[1:]))
    for key in (last, f"{owner}.{last}", f"{owner}.*", *endings):
        for api in _APIS_BY_NAME.get(key, ()):
            in_package = any(name.startswith(f"{package}.") for package in api.packages.split())
            if in_package and name not in _THREAD_APIS:
                return api
    return None


def find_method_api(origin: str, method: str, keywords: Collection[str]) -> WorkerApi | None:
    """The row for a method that starts workers. `origin` is the call that made its object."""
    for api in _METHOD_APIS:
        if api.any_method and api.any_method(method, keywords):
            return api
        if method in api.methods.split() and package_of(origin) in api.packages.split():
            return api
    return None


@lru_cache(maxsize=4096)
def is_pure(name: str) -> bool:
    """Whether a call gives the same in every process, changes nothing, and costs next to nothing."""
    return name in _PURE and not sets_state(name)


def sets_state(name: str) -> bool:
    """Whether a call surely changes its library's state."""
    return name in STATE_SETTERS or any_library.SURE_SETTER.match(last_of(name)) is not None


@lru_cache(maxsize=4096)
def is_stateless(name: str) -> bool:
    """Whether a call is known to leave the state of every library as it was."""
    return _is_in_safe_family(name) and not sets_state(name)


def _is_in_safe_family(name: str) -> bool:
    return name in _STATELESS or name in _PURE or find_api(name) is not None


@lru_cache(maxsize=4096)
def is_contained(name: str) -> bool:
    """Whether a call is known to change no state but its own package's, and to start no process unasked."""
    return name in _CONTAINED or _is_in_safe_family(name)


def may_have_workers(name: str) -> bool:
    """Whether a name is of a package that may start processes. The standard library has only two that do.

    A module that is imported by a computed name may be any.
    """
    package = package_of(name)
    if name in any_library.IMPORTERS or package in ("multiprocessing", "concurrent"):
        return True
    return bool(package) and package not in sys.stdlib_module_names


def is_repeatable(name: str, keywords: Collection[str | None]) -> bool:
    """Whether a worker may make this call again on import, for the state that it sets."""
    if allowed := _REPEATABLE_WITH.get(short(name)):
        return set(keywords) <= set(allowed.split())
    return name in _REPEATABLE


@lru_cache(maxsize=4096)
def is_faithful(name: str) -> bool:
    """Whether stock pickle is known to copy a call's result without loss."""
    return name in _FAITHFUL and name not in UNFAITHFUL


def has_faithful_members(name: str) -> bool:
    """Whether the methods and attributes of a faithful call's result give data that is faithful too."""
    return name in _FAITHFUL_MEMBERS or package_of(name) in sys.stdlib_module_names


def is_harmless_variable(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in _HARMLESS_VARIABLES)


@lru_cache(maxsize=4096)
def refusal_of(name: str) -> Refused | None:
    """What a call's result is, if pickle refuses it whatever the arguments."""
    if row := REFUSED.get(name) or REFUSED.get(short(name)):
        return row
    return next((row for row, names in _REFUSED_FAMILIES if name in names and name not in _FAITHFUL), None)


@lru_cache(maxsize=4096)
def is_sent_by_name(name: str) -> bool:
    """Whether a library's function, class or constant is known to mean the same after it has been pickled."""
    if name in _HIDDEN_OBJECTS:
        return last_of(name)[:1].isupper() and not last_of(name).isupper()
    return is_contained(name) or name in _FAITHFUL


@lru_cache(maxsize=4096)
def returns_data(name: str) -> bool:
    """Whether a call returns plain data, and keeps nothing that it is given."""
    if name in _KEEPS_ARGUMENTS:
        return False
    is_class = last_of(name)[:1].isupper()
    return name in RETURNS_DATA or (name in _SOLVERS and not is_class)


def never_fails(name: str) -> bool:
    return name in _NEVER_FAILS or any_library.NEVER_FAILS.search(name) is not None


def may_write_modules(name: str) -> bool:
    """Whether a call may put in place a module that a later import needs."""
    return name in _WRITES_MODULES or last_of(name) in any_library.FILE_WRITERS


@lru_cache(maxsize=4096)
def makes_model(name: str) -> bool:
    if name.endswith(any_library.WEIGHT):
        return False
    return name in _MODELS or any(word in name for word in any_library.MODEL_WORDS)


def is_shared_when_sent(name: str) -> bool:
    """Whether a call's result may be, or hold, a tensor that pickling for a worker moves to shared memory."""
    shares = SHARES_WHEN_SENT.get(package_of(name))
    return shares is not None and shares(name)


def loaded_classes(role: LiveRole) -> tuple[type, ...]:
    """The classes with this role, of the libraries that the user's code has imported."""
    found = []
    for library in LIBRARIES:
        for path in library.live_classes.get(role, "").split():
            module, _, name = path.rpartition(".")
            found.append(loaded_class(module, name))
    return tuple(cls for cls in found if isinstance(cls, type))


def loaded_scalar_types() -> set[type]:
    """The types whose objects hold no others, of the libraries that the user's code has imported."""
    return {kind for library in LIBRARIES if library.scalar_types for kind in library.scalar_types()}


def library_of(cls: type, role: LiveRole) -> Library | None:
    """The library that gives a class, or one of its bases, this role."""
    for library in LIBRARIES:
        for path in library.live_classes.get(role, "").split():
            module, _, name = path.rpartition(".")
            if issubclass(cls, loaded_class(module, name)):
                return library
    return None


def submodules_attribute(cls: type) -> str | None:
    """If this is a class with the role `module`: the attribute with the dict behind its attributes and indices."""
    library = library_of(cls, "module")
    return library.submodules if library else None
