"""The standard library, apart from `multiprocessing` and the process pools of `concurrent`."""

from jupyter_spawnsafe.libraries.dotted import words
from jupyter_spawnsafe.libraries.schema import (
    CONNECTION,
    FILE_HANDLE,
    GENERATOR,
    OPEN_ARCHIVE,
    OPEN_FILE,
    Library,
    Refused,
    WorkerApi,
)

TYPE_MAKERS = words(
    "collections.namedtuple typing.NamedTuple enum.Enum enum.IntEnum enum.Flag enum.IntFlag enum.StrEnum "
    "dataclasses.make_dataclass types.new_class"
)
"""Calls that define a class."""

_PURE_PACKAGES = (
    "typing.** typing_extensions.** collections.** dataclasses.** enum.** abc.** functools.** itertools.** "
    "operator.** math.** re.** string.** types.** contextlib.** numbers.** fractions.** copy.**"
)
_PURE_BUILTINS = (
    "abs all any bool bytes callable chr classmethod complex dict divmod enumerate filter float format frozenset "
    "getattr hasattr int isinstance issubclass iter len list map max min next object ord pow property range repr "
    "reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip "
    "**Error **Exception **Warning"
)
_PURE_CALLS = (
    "os.join os.basename os.dirname os.splitext os.cpu_count pathlib.Path pathlib.PurePath pathlib.PurePosixPath "
    "platform.system sys.startswith datetime.timedelta"
)
_PICKLE = WorkerApi("pickle", "save", "pickle _pickle", "dump dumps", parameters="obj", sends="obj")

LIBRARY = Library(
    distributions={"typing_extensions": "typing-extensions"},
    star_exports={
        "os": "os",
        "partial": "functools.partial",
        "Path": "pathlib.Path",
        "pickle": "pickle",
        "random": "random",
    },
    pure=" ".join([_PURE_PACKAGES, _PURE_CALLS, *(f"builtins.{name}" for name in _PURE_BUILTINS.split())]),
    returns_data="builtins.** math.** cmath.** json.** re.** os.** sys.** random.** time.** datetime.** statistics.** "
    "string.** pathlib.** glob.** shutil.** pickle.** logging.** warnings.** textwrap.** pprint.** hashlib.** "
    "heapq.** bisect.** timeit.** inspect.** subprocess.** atexit.** signal.**",
    solvers="functools.reduce",
    immutable="re.** typing.** typing_extensions.** math.** datetime.** fractions.** platform.** os.** pathlib.** "
    "string.** enum.** builtins.str",
    only_looks="builtins.print builtins.id builtins.hash builtins.dir",
    never_fails="random.** time.** signal.** logging.** warnings.** threading.**",
    # Python reseeds `random` after a fork.
    harmless_state="random.seed** sys.argv** sys.std** asyncio.**",
    no_stock_workers="builtins.** argparse.** types.** dataclasses.** functools.** collections.** json.**",
    stores_objects="pickle.** heapq.** random.**",
    uses_arguments="functools.reduce operator.setitem",
    worker_apis=(_PICKLE,),
    refused={
        OPEN_FILE: "builtins.open io.open io.FileIO io.TextIOWrapper io.BufferedReader codecs.open os.fdopen "
        "gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile pathlib.open tempfile.TemporaryFile "
        "tempfile.NamedTemporaryFile",
        FILE_HANDLE: "shelve.open mmap.mmap csv.reader csv.writer csv.DictReader csv.DictWriter",
        OPEN_ARCHIVE: "zipfile.open tarfile.extractfile zipfile.ZipFile tarfile.open tarfile.TarFile",
        GENERATOR: "os.walk os.scandir glob.iglob pathlib.glob pathlib.rglob pathlib.iterdir",
        CONNECTION: "sqlite3.connect sqlite3.cursor sqlite3.execute",
        Refused("a connection", reducers_send=True): "socket.socket socket.create_connection",
        Refused("a thread lock", reducers_send=True): "threading.Lock threading.RLock threading.Condition "
        "threading.Event threading.Semaphore threading.BoundedSemaphore threading.Barrier _thread.allocate_lock",
        Refused("a thread queue", reducers_send=True): "queue.Queue queue.LifoQueue queue.PriorityQueue",
        Refused("a thread queue", reducers_send=False): "queue.SimpleQueue",
        Refused("a thread", reducers_send=False): "threading.Thread threading.Timer",
        Refused("a thread", reducers_send=True): "threading.local",
        Refused("a pool of workers", reducers_send=True): "concurrent.ThreadPoolExecutor",
        Refused("a weak reference", reducers_send=True): "weakref.ref weakref.WeakValueDictionary "
        "weakref.WeakKeyDictionary",
        Refused("a read-only dict view", reducers_send=True): "types.MappingProxyType",
        Refused("a memoryview", reducers_send=True, read_once=True): "builtins.memoryview",
    },
    unpicklers="pickle pkl",
    returns_dicts="json.** pickle.** tomllib.** collections.** builtins.**",
    state_setters="os.chdir os.putenv os.unsetenv site.addsitedir copyreg.pickle decimal.localcontext contextlib.chdir",
    state_handles="decimal.getcontext logging.getLogger",
    state_of_all_code="builtins sys warnings copyreg locale",
    sets_environment="os.environ** os.putenv os.unsetenv",
    sets_path="sys.path** os.chdir site.addsitedir",
    unrepeatable="os.chdir",
    writes_modules="shutil.** subprocess.** zipfile.** tarfile.** urllib.** importlib.** site.**",
    visible_effects="builtins.print builtins.input os.system os.remove os.mkdir shutil.rmtree",
)
