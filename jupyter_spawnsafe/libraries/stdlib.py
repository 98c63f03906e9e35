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
from jupyter_spawnsafe.syntax.patterns import regex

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
    "frozendict reversed round sentinel set setattr slice sorted staticmethod str sum super tuple type vars zip "
    "**Error **Exception **Warning"
)
_PURE_CALLS = (
    "os.join os.basename os.dirname os.splitext os.cpu_count pathlib.Path pathlib.PurePath pathlib.PurePosixPath "
    "platform.system sys.startswith datetime.timedelta logging.getLogger"
)
_PICKLE = WorkerApi("pickle", "save", "pickle _pickle", "dump dumps", parameters="obj", sends="obj")
VARIABLES_READ_ONCE = regex(r"PYTHON\w+|TMPDIR|TEMP|TMP|TZ|LANG|LANGUAGE|LC_\w+|LD_\w+|DYLD_\w+")
"""The environment variables that Python and the C library read as a process starts, or at their first use."""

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
    "string.** enum.** builtins.str builtins.range builtins.float builtins.round builtins.len builtins.abs",
    only_looks="builtins.print builtins.id builtins.hash builtins.dir",
    never_fails="random.** time.** signal.** logging.** warnings.** threading.**",
    # Python reseeds `random` after a fork.
    harmless_state="random.seed** random.setstate sys.argv** asyncio.** faulthandler.** tracemalloc.** gc.**",
    no_stock_workers="builtins.** argparse.** types.** dataclasses.** functools.** collections.** json.**",
    stores_objects="pickle.** heapq.** random.** operator.** asyncio.** functools.reduce json.load json.loads",
    uses_arguments="functools.reduce operator.setitem",
    worker_apis=(_PICKLE,),
    made_by={
        "_thread.lock": "threading.Lock",
        "_thread.RLock": "threading.RLock",
        "_thread._local": "threading.local",
        "_io.TextIOWrapper": "builtins.open",
        "_io.BufferedReader": "builtins.open",
        "sqlite3.Connection": "sqlite3.connect",
    },
    refused={
        OPEN_FILE: "builtins.open io.open io.FileIO io.TextIOWrapper io.BufferedReader codecs.open os.fdopen "
        "gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile pathlib.open tempfile.TemporaryFile "
        "tempfile.NamedTemporaryFile",
        FILE_HANDLE: "shelve.open mmap.mmap",
        Refused("a CSV reader or writer", reducers_send=False, read_once=True): "csv.reader csv.writer csv.DictReader "
        "csv.DictWriter",
        Refused("a C library", reducers_send=True): "ctypes.CDLL ctypes.PyDLL ctypes.LoadLibrary",
        OPEN_ARCHIVE: "zipfile.open tarfile.extractfile zipfile.ZipFile tarfile.open tarfile.TarFile",
        GENERATOR: "os.walk os.scandir glob.iglob pathlib.glob pathlib.rglob pathlib.iterdir",
        CONNECTION: "sqlite3.execute",
        Refused("a database connection", reducers_send=True, only_at_start=True): "sqlite3.connect sqlite3.cursor",
        Refused("a connection", reducers_send=True): "socket.socket socket.create_connection",
        Refused("a thread lock", reducers_send=True): "threading.Lock threading.RLock threading.Condition "
        "threading.Event threading.Semaphore threading.BoundedSemaphore threading.Barrier _thread.allocate_lock",
        Refused("a thread queue", reducers_send=True): "queue.Queue queue.LifoQueue queue.PriorityQueue",
        Refused("a thread queue", reducers_send=False): "queue.SimpleQueue",
        Refused("a thread", reducers_send=False): "threading.Thread threading.Timer",
        Refused("a thread-local object", reducers_send=True): "threading.local",
        Refused("a pool of workers", reducers_send=True): "concurrent.ThreadPoolExecutor",
        Refused("a weak reference", reducers_send=True): "weakref.ref weakref.WeakValueDictionary "
        "weakref.WeakKeyDictionary",
        Refused("a read-only dict view", reducers_send=True): "types.MappingProxyType",
        Refused("a memoryview", reducers_send=True, read_once=True): "builtins.memoryview",
    },
    refused_families={Refused("a C pointer", reducers_send=False): "ctypes.pointer ctypes.byref ctypes.cast"},
    refused_members="ctypes",
    unsendable_with={"sqlite3.connect": ":memory:"},
    unpicklers="pickle pkl",
    returns_dicts="json.** pickle.** tomllib.** collections.** builtins.**",
    state_setters="os.chdir os.putenv os.unsetenv site.addsitedir copyreg.pickle decimal.localcontext "
    "contextlib.chdir contextlib.redirect_stdout signal.signal time.tzset importlib.reload "
    "logging.basicConfig logging.disable logging.captureWarnings logging.config.** "
    "csv.field_size_limit mimetypes.init",
    state_handles="decimal.getcontext decimal.localcontext logging.getLogger threading.current_thread",
    state_of_all_code="builtins sys warnings copyreg locale contextlib signal importlib",
    sets_environment="os.environ** os.putenv os.unsetenv",
    sets_path="sys.path** os.chdir site.addsitedir",
    unrepeatable="os.chdir",
    writes_modules="shutil.** subprocess.** zipfile.** tarfile.** urllib.** importlib.** site.**",
    contained="logging.** decimal.** csv.** mimetypes.** sqlite3.** argparse.** random.** xml.** html.**",
    stateless="builtins.open builtins.print builtins.input builtins.id builtins.hash builtins.dir "
    "builtins.help builtins.locals builtins.globals builtins.delattr builtins.hex builtins.oct "
    "builtins.bin builtins.ascii builtins.bytearray builtins.memoryview builtins.exit "
    "builtins.quit builtins.compile builtins.str.* builtins.int.* builtins.float.* "
    "builtins.bytes.* builtins.dict.* builtins.list.* builtins.set.* builtins.tuple.* "
    "builtins.object.* builtins.type.* builtins.KeyboardInterrupt builtins.StopIteration "
    "builtins.SystemExit os.path.** os.environ.get os.environ.copy os.environ.items "
    "os.environ.keys os.getenv os.getcwd os.getpid os.getppid os.listdir os.scandir os.walk "
    "os.stat os.lstat os.access os.makedirs os.mkdir os.remove os.unlink os.rmdir os.removedirs "
    "os.rename os.replace os.symlink os.link os.readlink os.chmod os.utime os.system os.popen "
    "os.urandom os.fspath os.fsencode os.fsdecode os.sched_getaffinity os.process_cpu_count "
    "os.uname os.times os.kill os._exit os.getlogin sys.exit sys.getsizeof sys.getrecursionlimit "
    "sys.exc_info sys.getrefcount sys.intern sys.stdout sys.stderr sys.stdin sys.version** "
    "sys.maxsize sys.maxunicode sys.float_info** sys.byteorder sys.prefix sys.argv os.sep os.linesep os.devnull "
    "os.curdir os.pardir os.pathsep os.name "
    "sys.platform** sys.executable** sys.path.index time.time time.time_ns time.sleep "
    "time.perf_counter time.perf_counter_ns time.process_time time.monotonic time.monotonic_ns "
    "time.strftime time.strptime time.localtime time.gmtime time.ctime time.asctime time.mktime "
    "logging.debug logging.info logging.warning logging.warn logging.error logging.exception "
    "logging.critical logging.log logging.isEnabledFor logging.getEffectiveLevel logging.getChild "
    "logging.Formatter logging.StreamHandler logging.FileHandler logging.NullHandler "
    "warnings.warn warnings.catch_warnings decimal.Decimal decimal.Context decimal.getcontext "
    "csv.reader csv.writer csv.DictReader csv.DictWriter csv.Sniffer sqlite3.connect gc.collect "
    "threading.Thread threading.Timer threading.Lock threading.RLock threading.Condition "
    "threading.Event threading.Semaphore threading.BoundedSemaphore threading.Barrier "
    "threading.local threading.get_ident threading.current_thread threading.active_count "
    "concurrent.ThreadPoolExecutor concurrent.as_completed concurrent.wait concurrent.Future "
    "importlib.metadata.** importlib.util.find_spec importlib.invalidate_caches "
    "xml.etree.ElementTree.** xml.dom.** html.escape html.unescape html.parser.** argparse.** "
    "array.** ast.** asyncio.** base64.** binascii.** bisect.** bz2.** calendar.** cmath.** "
    "codecs.open codecs.encode codecs.decode colorsys.** configparser.** datetime.** difflib.** "
    "filecmp.** fnmatch.** getpass.** glob.** gzip.** hashlib.** heapq.** hmac.** inspect.** "
    "io.** ipaddress.** json.** keyword.** lzma.** mmap.** pathlib.** pickle.** platform.** "
    "pprint.** queue.** random.** secrets.** shelve.** shlex.** shutil.** statistics.** struct.** "
    "subprocess.** tarfile.** tempfile.** textwrap.** timeit.** tomllib.** traceback.** "
    "unicodedata.** urllib.** uuid.** wave.** weakref.ref zipfile.** zlib.** zoneinfo.** os.path",
    only_reads="typing.** typing_extensions.** abc.** enum.** csv.** io.** urllib.** fractions.** decimal.** "
    "base64.** struct.** dataclasses.asdict dataclasses.astuple dataclasses.fields "
    "dataclasses.is_dataclass dataclasses.field contextlib.suppress",
    faithful="builtins.** os.path.** os.environ.get os.environ.copy os.getenv os.getcwd os.getpid "
    "os.getppid os.listdir os.walk os.stat os.cpu_count os.urandom os.fspath os.sched_getaffinity "
    "sys.getsizeof sys.version** sys.platform** sys.argv** types.SimpleNamespace types.Namespace "
    "collections.OrderedDict collections.defaultdict collections.Counter collections.deque "
    "collections.namedtuple collections.UserDict collections.UserList collections.abc.** "
    "functools.partial functools.reduce operator.** itertools.** typing.** abc.** enum.** "
    "dataclasses.asdict dataclasses.astuple asyncio.sleep asyncio.gather asyncio.run "
    "asyncio.wait_for decimal.Decimal logging.getLogger random.** re.** json.** pickle.load "
    "pickle.loads pickle.dumps math.** cmath.** statistics.** fractions.** datetime.** "
    "zoneinfo.** time.** calendar.** string.** textwrap.** pathlib.** glob.** fnmatch.** "
    "shutil.** uuid.** base64.** binascii.** array.array ast.literal_eval bisect.** heapq.** "
    "csv.** tomllib.** platform.** unicodedata.** secrets.** gzip.** bz2.** lzma.** zipfile.** "
    "tarfile.** struct.pack struct.unpack struct.calcsize zlib.compress zlib.decompress "
    "zlib.crc32 io.BytesIO io.StringIO io.open tempfile.mkdtemp tempfile.gettempdir "
    "urllib.parse.** urllib.request.urlretrieve subprocess.run subprocess.check_output "
    "subprocess.getoutput concurrent.Future argparse.Namespace",
    unfaithful="builtins.eval builtins.compile builtins.super builtins.property builtins.buffer re.match "
    "re.search re.fullmatch re.finditer re.scanner random.SystemRandom json.JSONDecoder "
    "pathlib.walk pathlib.parents heapq.merge",
    plain_results="hashlib.hexdigest hashlib.digest re.group re.groups re.groupdict re.span re.start re.end "
    "tempfile.name builtins.name urllib.read sqlite3.fetchall sqlite3.fetchone sqlite3.fetchmany "
    "os.name os.path os.is_dir os.is_file",
    keeps_attributes="builtins.object builtins.dict builtins.list builtins.set builtins.tuple builtins.str "
    "builtins.int builtins.float builtins.**Error builtins.**Exception builtins.**Warning "
    "types.SimpleNamespace types.Namespace argparse.Namespace collections.OrderedDict "
    "collections.UserDict collections.UserList collections.namedtuple collections.abc.** "
    "functools.partial typing.** abc.**",
    constructs_on_load="builtins.set collections.OrderedDict types.SimpleNamespace functools.partial "
    "builtins.**Error builtins.**Exception builtins.**Warning",
    lost_in_copies={"builtins": "__cause__ __context__ __traceback__"},
    hidden_objects="random.* os.environ** sys.modules** sys.path sys.std** sys.flags",
    runs_text="builtins.exec timeit.timeit timeit.repeat timeit.Timer cProfile.run cProfile.runctx "
    "profile.run profile.runctx runpy.** pdb.run pdb.runeval",
    repeatable="warnings.simplefilter warnings.filterwarnings sys.setrecursionlimit "
    "sys.set_int_max_str_digits csv.field_size_limit csv.register_dialect mimetypes.add_type "
    "logging.disable logging.setLevel logging.addLevelName logging.captureWarnings "
    "locale.setlocale socket.setdefaulttimeout xml.register_namespace collections.**.register "
    "numbers.**.register",
    repeatable_with={
        "logging.basicConfig": "level format datefmt style stream force",
    },
    preempted_by={
        "logging.basicConfig": "logging.debug logging.info logging.warning logging.warn logging.error "
        "logging.exception logging.critical logging.log",
    },
    # The order of a set is judged where workers go through one.
    harmless_variables="PYTHONHASHSEED PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PATH",
    scoped_state="contextlib.redirect_stdout",
    uses_state_of={
        "statistics": "decimal fractions random numbers",
        "fractions": "decimal numbers",
        "urllib": "socket ssl http",
    },
    keeps_arguments="builtins.**Error builtins.**Exception",
    calls_no_methods="builtins.** itertools.** functools.** collections.** typing.** dataclasses.** random.** "
    "math.** queue.** heapq.** bisect.**",
)
