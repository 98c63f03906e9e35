"""The forms in which a library's file says what is known of that library.

A field of type `Names` holds patterns with spaces between them: see `dotted.NameSet`. A field of type `Words` holds
plain names of parameters, methods or packages in the same way.

The rows are named tuples, which are frozen and cost a fraction of a dataclass to define: `check` does so at each start.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

Names = str
Words = str

_NOTHING: Mapping[Any, Any] = MappingProxyType({})

WHOLE = "self"
"""Among the parameters that are sent: the object itself, with all that it was given."""

ApiKind = Literal["loader", "process", "pool", "manager", "ranks", "call", "map", "delegate", "channel", "save"]
"""A `delegate` is a library call that runs what it is given in workers, in a way that is not played out exactly."""
LiveRole = Literal["array", "tensor", "bulk", "module", "module list"]
"""How the live check treats a class. `bulk` is large data that holds no Python objects."""


class Refused(NamedTuple):
    """A kind of object that stock pickle refuses."""

    noun: str
    """What messages call it, with its article. Nothing is decided by it."""
    reducers_send: bool
    """Whether it reaches workers with the reducers on. tests/analysis/test_refused.py sends a real one."""
    read_once: bool = False
    """Whether a library that is given one is taken to read it, and not to keep it."""
    has_clause: bool = False
    """Whether the noun runs on, so that a message needs "this is ..., and it"."""
    only_at_start: bool = False
    """Whether the reducers send it only as a worker starts, and in no task or result."""


OPEN_FILE = Refused("an open file", reducers_send=True, read_once=True)
FILE_HANDLE = Refused("a library's file handle", reducers_send=False, read_once=True)
"""A library's own handle on a file, which is no Python file object."""
READ_HANDLE = Refused("a library's file handle", reducers_send=True, read_once=True)
"""One that the reducers open again in a worker, if it is only read."""
OPEN_ARCHIVE = Refused("an open archive", reducers_send=True, read_once=True)
GENERATOR = Refused("a generator", reducers_send=False, read_once=True)
CONNECTION = Refused("a connection", reducers_send=False)
POOL = Refused("a pool of workers", reducers_send=False)


class TaskMethod(NamedTuple):
    """A method that gives a pool work. Its first parameter is the function; callbacks stay in the parent."""

    parameters: Words
    spread: Literal["item", "zipped", "starred item", "unpacked item", "args", "direct"]
    """How the function gets its arguments.

    `item`: each item of the second parameter. `zipped`: one item of each further argument. `starred item`: `*item`.
    `unpacked item`: `*item` for a sequence, `**item` for a dict, and any other item as it is.
    `args`: `*` the second parameter and `**` the third. `direct`: the further arguments as they are.
    """
    deferred: bool = False
    """Whether the result comes from `.get()` or `.result()`."""
    also_runs: Words = ""
    """The parameters that take further functions for workers, to be called with no arguments of the task's."""
    functions_at_start: bool = False
    """Whether new workers get the functions as they start, so that fork does not pickle them."""


class LeadingArgument(NamedTuple):
    """An argument that a pool puts before those of each task, if the pool's `parameter` asks for it."""

    parameter: str
    value: Literal["given", "number", "dict"]
    """What the function gets: the parameter's value unless that is None, or for a flag a number or an empty dict."""


RankStart = Literal["fork", "spawn", "rerun", "by count", "none"]
"""How a training strategy starts its ranks.

`rerun` runs the whole program again for each. `by count` starts none for one device; for more, it forks in a kernel
and reruns in a script.
"""


class LiveApi(NamedTuple):
    """The live half of a worker API: how to read one of its real objects. Private names belong here."""

    module: str
    name: str
    """The class, which counts only once the user's code has imported `module`."""
    sends: Mapping[str, str]
    """Each parameter that crosses, with the dotted attribute that holds it. An empty one is the object itself."""
    set_later: Words = ""
    """The parameters whose attribute an object may well lack. For any other, that means that the name has moved."""
    has_workers: Callable[[Any], bool] = lambda _: True
    uses_threads: Callable[[Any], bool] = lambda _: False
    by_value: Callable[[Any], bool] = lambda _: False
    """With either of these two, stock pickle is not involved and there is nothing to check."""
    has_started: Callable[[Any], bool] = lambda _: False
    """Whether its one worker has started, so that only its class is still of interest."""
    start_method: Callable[[Any], str | None] = lambda _: None
    """The start method that the object has of its own."""
    started_in: Mapping[str, str] = _NOTHING
    """Each function that starts its workers, as `module.name`, with the local variable that holds the object."""
    behind: Callable[[Any], object] = lambda _: None
    """Given what another library's `started_in` found: the object of ours that it stands for, or None."""
    watched_methods: Words = ""
    """The methods through which every task passes."""


class WorkerApi(NamedTuple):
    """A call that starts workers or pickles. All but `live` and `pickled_in` is its static half."""

    title: str
    """Ends the sentence "this is sent to ..."."""
    kind: ApiKind
    packages: Words = ""
    names: Words = ""
    """The last part of its name, or the last two, as in `Class.*`, or its end, as in `*Trainer`.

    Any path through `packages` may lead to it.
    """
    parameters: Words = ""
    """The positional ones, in order."""
    sends: Words = ""
    """The parameters that are pickled: when a worker starts, or for a save or a map, at the call.

    A delegate may name a `parameter.attribute`.
    """

    # Other ways to reach it than a call of one of `names`.
    methods: Words = ""
    """For a delegate: the methods of the packages' objects that are it. `WHOLE` is then that object."""
    is_also_method: bool = False
    """Whether `names` are also methods of the package's objects, which are then sent along."""
    any_method: Callable[[str, Collection[str]], bool] | None = None
    """Says by a method's name and keywords, on an object of any library, whether this is it."""
    side_effect_of: tuple[str, str] | None = None
    """A keyword and its text, with which `names` start this on the side, and otherwise do nothing with workers."""

    # Whether there are workers.
    worker_count: str = ""
    """The parameter, or `parameter.attribute`, that means "no workers" when it is 0 or None."""
    starts_by_default: bool = False
    """Whether workers start if `worker_count` is left out."""
    one_is_serial: bool = False
    """Whether a count of 1 means "no workers" too."""
    only_if: str = ""
    """A parameter that must be true for processes to be used."""
    only_with: tuple[str, str] | None = None
    """A parameter, and the text or the library's name that it must be for processes to be used."""
    unless: str = ""
    """A parameter that must be false for processes to be used."""
    other_workers: str = ""
    """A `parameter.attribute` with a count of further workers, whose tasks are not followed."""
    scripts_only: bool = False
    """Whether it avoids spawned workers by itself, except in a script on Windows."""

    # How and when they start.
    context: str = ""
    """The parameter, or `parameter.attribute`, that can choose a start method."""
    thread_context: str = ""
    """The value of `context` that asks for threads."""
    strategy: Callable[[str], RankStart] | None = None
    """For ranks: what a value of `context` means, given as its text, its start method or the name of its class."""
    device_counts: Words = ""
    """For ranks: the parameters that say how many devices are used, or which."""
    needs_fork: bool = False
    """Whether it can only fork, unless the reducers are on."""
    always_spawns: bool = False
    needs_only_guard: bool = False
    """Whether its workers were never forked and get all by value, so that they differ only by importing a script."""
    ignores_default_method: bool = False
    """Whether `set_start_method` has no effect on it."""
    starts_on: Words = ""
    """The methods that start the workers."""
    starts_with_tasks: bool = False
    """Whether a pool starts its workers when it is given tasks, and not when it is made."""
    reuses_workers: bool = False
    """Whether a new pool may take over the workers of an earlier one."""
    grows_to: str = ""
    """The parameter with its size, if spawn starts workers one by one where fork starts them together."""

    # What pickles for it.
    by_value: bool = False
    """Whether it pickles with dill, which takes lambdas."""
    started_by: str = ""
    """For such an API: the copy of `multiprocessing` that starts its workers, and can send them globals."""
    by_value_if: str = ""
    """A parameter that makes it so, unless it is false or the module `pickle`."""

    # What workers run. Each of these names parameters.
    function: str = ""
    arguments: str = ""
    keywords: str = ""
    """For a call or a map: the function, and what is unpacked into its call with `*` and `**`."""
    initializer: str = ""
    initializer_arguments: str = ""
    datasets: Words = ""
    later_datasets: Words = ""
    """The parameters with which one of `starts_on` can be given another dataset, the first also by position."""
    samplers: Words = ""
    collate: str = ""

    batch: str = ""
    """For a loader: the name that its batches are taken to come from."""
    task_methods: Mapping[str, TaskMethod] = _NOTHING
    leading_arguments: tuple[LeadingArgument, ...] = ()
    has_two_ends: bool = False
    """For a channel: whether the call returns a pair."""

    live: LiveApi | None = None
    pickled_in: Mapping[str, str] = _NOTHING
    """Each function that pickles for it, as `module.name`, with the local variable that holds what is pickled."""


class DelayedCalls(NamedTuple):
    """An API of the form `runner(...)(wrapper(function)(arguments) for ...)`, with a choice of backends."""

    runner: str
    wrapper: str
    configurers: Words
    """The calls that choose the backend for later runners. These three are `short` names."""
    backend: str
    worker_count: str
    """The runner's keywords for the backend, and for the count that means "no workers" when it is 1."""
    apis: Mapping[str, WorkerApi]
    """The backends that use stock pickle."""


class Library(NamedTuple):
    """All that the checks and the exporter know of a library, or of a few that go together."""

    distributions: Mapping[str, str] = _NOTHING
    """Each import name, with the distribution that provides it."""
    star_exports: Mapping[str, str] = _NOTHING
    """What its customary short names mean when another library's star import brings them along."""

    # Known to be safe. Of a call that is in none of these, the analysis assumes less.
    pure: Names = ""
    """Calls that give the same in every process, change nothing, and cost next to nothing."""
    returns_data: Names = ""
    """Calls that return plain data, and neither keep nor change what they are given."""
    solvers: Names = ""
    """The same, but only the functions among them: the classes may keep their arguments."""
    immutable: Names = ""
    """Pure calls whose result cannot be changed."""
    only_looks: Names = ""
    """Calls that neither call, iterate nor change their arguments."""
    never_fails: Names = ""
    """Calls in a Pool's initializer that are no reason to fear that it raises."""
    harmless_state: Names = ""
    """State that does not change what workers compute."""
    no_stock_workers: Names = ""
    """Calls for which a worker count means threads, cloudpickle, or a mere setting."""
    thread_apis: Names = ""
    """Calls that are named like a worker API, and start threads."""

    # What a standalone script rests on. A call or an object that is in none of these is a blocker near workers.
    contained: Names = ""
    """Calls that change no state but their own package's, and start no process unless a worker count asks for it."""
    stateless: Names = ""
    """Calls that do not change even that, beyond drawing random numbers. Pure calls and worker APIs count too."""
    only_reads: Names = ""
    """Calls that never change the lists, dicts and classes that they are given, nor give them out again."""
    calls_no_methods: Names = ""
    """Calls that use only the special methods, and `forward`, of the objects that they are given."""
    faithful: Names = ""
    """Calls whose result stock pickle copies without loss."""
    faithful_members: Names = ""
    """Of those: the ones whose methods and attributes give such data too. The standard library's all do."""
    plain_results: Names = ""
    """Methods and attributes, as `package.name`, that give such data whatever their object is."""
    keeps_attributes: Names = ""
    """Of `faithful`: the objects whose copies keep the attributes that the program sets, also in a subclass."""
    constructs_on_load: Names = ""
    """Of those: the classes that pickle calls to load a copy, with arguments that suit only their own `__init__`."""
    stored_attributes: Names = ""
    """The attributes, as `package.name`, that the copies of its other objects keep."""
    array_like: Names = ""
    """Objects that become plain numbers when they are put into an array."""
    repeatable: Names = ""
    """Calls that set state, and that a worker can make again on import to the same effect and no other."""
    repeatable_with: Mapping[str, Words] = _NOTHING
    """The same by `short` name, if they are given none but these keywords."""
    preempted_by: Mapping[str, Words] = _NOTHING
    """For one of those: the functions after which it does nothing, so that a worker's call would do more."""
    harmless_variables: Words = ""
    """Environment variables, with `*` for any text, that change no result if a worker sees them and its parent not."""
    seeds: Names = ""
    """Calls that do no more than seed the generators of Python, NumPy and torch."""

    # Exceptions to those families.
    unfaithful: Names = ""
    """Of `faithful`: the calls, and the methods and attributes as `package.name`, whose result does not survive."""
    unfaithful_keywords: Mapping[str, Words] = _NOTHING
    """By package: the keywords that make any of its calls return such an object."""
    spoils_arguments: Names = ""
    """Calls after which the object that they were given does not survive; and methods, as `package.name`, after
    which their own does not."""
    lost_in_copies: Mapping[str, Words] = _NOTHING
    """By package: the attributes, methods and functions that show what a copy of its objects does not keep."""
    unfaithful_texts: Mapping[str, str] = _NOTHING
    """By package: a regular expression for the strings that make any of its calls return an unfaithful object."""
    hidden_objects: Names = ""
    """Names that pickle does not send as a name: it copies the library's own object, or one that they are bound to."""
    runs_text: Names = ""
    """Calls that run code which they are given as a string, or as the name of a file."""
    assigns_globals: Names = ""
    """Calls that put names into their caller's globals."""
    freezes_globals: Names = ""
    """Decorators whose function goes on using the values that its globals had at its first call."""
    keeps_arguments: Names = ""
    """Of `returns_data`: the calls that do keep what they are given."""
    stores_objects: Names = ""
    """Of `returns_data`: the calls whose result may contain the very objects that they were given."""
    uses_arguments: Names = ""
    """Of `pure`: the calls that call or change what they are given."""
    impure_when_called: Names = ""
    """Of `pure`: the calls whose result is not pure to call in its turn, as a random transform is not."""

    # Workers.
    worker_apis: tuple[WorkerApi, ...] = ()
    delayed_calls: tuple[DelayedCalls, ...] = ()
    like_multiprocessing: Names = ""
    """Modules with the interface of `multiprocessing`: its contexts, start methods and managers."""

    # Pickling.
    refused: Mapping[Refused, Words] = _NOTHING
    """The calls, and the methods as `package.method`, whose result pickle refuses. These are `short` names,
    or full ones where that would be ambiguous.
    """
    refused_families: Mapping[Refused, Names] = _NOTHING
    """The same for the calls that are neither among those nor `faithful`."""
    refused_members: Words = ""
    """The packages whose refused objects give more of their kind, for a name in brackets or after a dot."""
    made_by: Mapping[str, str] = _NOTHING
    """For a type, as `module.Name`, that is not named like the call among `refused` that makes it: that call."""
    refused_by_suffix: Mapping[str, tuple[str, str, Refused]] = _NOTHING
    """The calls whose result it refuses if their path has the first suffix, and takes if it has the second."""
    unsendable_with: Mapping[str, Words] = _NOTHING
    """For a call among `refused` that the reducers send: the texts among its arguments with which they do not."""
    inherited_only: Names = ""
    """Objects that pickle takes while a worker starts, and at no other time."""
    unpicklers: Words = ""
    """The names under which code customarily calls its `load`."""

    # What calls return.
    wraps_iterable: Words = ""
    """Calls that yield the items of their first argument, as a progress bar does. These are `short` names."""
    returns_arguments: Names = ""
    """Methods, as `package.method`, that give back what they are given."""
    stores_partials: Names = ""
    """Methods, as `package.method`, that take a name, a function and its arguments, and make that an attribute."""
    returns_dicts: Names = ""
    lazy: Names = ""
    """Calls whose result's methods keep their functions for later, as a streamed dataset does."""
    used_once: Mapping[str, Words] = _NOTHING
    """By a class's own name: keywords that it calls while it sets things up, and does not keep in what it makes."""
    models: Names = ""
    """Calls that make a model, which moves between devices and trains in place."""
    devices: Words = ""
    """Calls that name a device. These are `short` names."""

    # Memory that fork and spawn share differently.
    shares_when_sent: Callable[[str], bool] | None = None
    """Says by the call that made an object whether pickling it for a worker may move it to shared memory."""
    splits_views: Names = ""
    """Arrays that are pickled apart from the arrays that they view."""
    makes_new_array: Names = ""
    """Of those: the calls, and the methods as `package.method`, whose result never views what they were given."""
    maps_files: Names = ""
    """Calls that map a file for writing unless a mode says otherwise."""
    maps_files_on_request: Names = ""
    """Calls that do so only if a mode asks for it."""
    views_buffers: Names = ""
    records_gradients: Names = ""
    """Models whose results are part of an autograd graph, which cannot cross processes."""
    gradient_modes: Names = ""
    """Context managers and decorators that switch that off, or change what models compute."""

    # State outside the program's objects.
    state_setters: Names = ""
    """Calls that change state, though their names do not say so."""
    state_handles: Names = ""
    """Calls that return the library's state, to be changed through the result."""
    scoped_state: Names = ""
    """Context managers that put the state back as they end."""
    generators: Mapping[str, Words] = _NOTHING
    """For a package with a generator that forked workers inherit: its module, and what gets and sets its state."""
    state_of_all_code: Words = ""
    """Packages whose state matters to any code."""
    uses_state_of: Mapping[str, Words] = _NOTHING
    """For a package: all those whose state also matters to code that uses it. Without a row, that of any may."""
    uses_state_through: Mapping[str, Words] = _NOTHING
    """For a package: the methods of other libraries' objects that use it."""
    draws_unseen: Words = ""
    """Packages that draw from NumPy's or torch's generator inside calls of any name."""
    never_draws: Names = ""
    """Of those: the objects that do not."""
    sets_environment: Names = ""
    sets_path: Names = ""
    """What changes the environment; and what changes `sys.path` or the working folder."""
    unrepeatable: Names = ""
    """Of those two: the ones that a worker must not do again."""
    writes_modules: Names = ""
    """Calls that may put in place a module that a later import needs."""
    notebook_only: Words = ""
    """Modules that workers should not import."""

    nameless_bases: Words = ""
    """Base classes, by their own names, that never show a subclass's `__name__`. A script may rename such a class."""

    # Live objects.
    spawn_errors: tuple[str, ...] = ()
    """Regular expressions for the errors that it raises when its workers are spawned and not forked."""
    scalar_types: Callable[[], Iterable[type]] | None = None
    """Gives its types whose objects hold no others, or nothing if the user's code has not imported it."""
    read_tensor: Callable[[Any], tuple[bool, str]] | None = None
    """For the role `tensor`: whether one is part of an autograd graph, and the accelerator that it is on, if any."""
    live_classes: Mapping[LiveRole, Words] = _NOTHING
    """Classes, as `module.Name`, that the live check reads in a way of their own."""
    submodules: str = ""
    """For the role `module`: the attribute with the dict behind its attributes and indices."""
