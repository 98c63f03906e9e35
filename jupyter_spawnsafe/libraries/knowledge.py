"""What the analysis takes as known about libraries, apart from how they start workers."""

from __future__ import annotations

import builtins
import re
import sys
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def package_of(name: str) -> str:
    return name.partition(".")[0]


def last_of(name: str) -> str:
    return name.rpartition(".")[2]


@lru_cache(maxsize=4096)
def short(name: str) -> str:
    """`package.Last`, which is the same by whatever path a library's object is imported."""
    return f"{package_of(name)}.{last_of(name)}"


BUILTINS = frozenset(dir(builtins)) - {"__name__", "__doc__", "_", "display", "get_ipython"}

_REFUSED = {
    "an open file": "builtins.open io.open io.FileIO io.TextIOWrapper io.BufferedReader codecs.open os.fdopen "
    "gzip.open gzip.GzipFile bz2.open bz2.BZ2File lzma.open lzma.LZMAFile pathlib.open tempfile.TemporaryFile "
    "tempfile.NamedTemporaryFile h5py.File tables.open_file pandas.HDFStore shelve.open mmap.mmap csv.reader "
    "csv.writer csv.DictReader csv.DictWriter rasterio.open netCDF4.Dataset cv2.VideoCapture",
    "an open archive": "zipfile.open tarfile.extractfile zipfile.ZipFile tarfile.open tarfile.TarFile",
    "a thread lock": "threading.Lock threading.RLock threading.Condition threading.Event threading.Semaphore "
    "threading.BoundedSemaphore threading.Barrier _thread.allocate_lock",
    "a thread queue": "queue.Queue queue.LifoQueue queue.PriorityQueue queue.SimpleQueue",
    "a thread": "threading.Thread threading.Timer threading.local",
    "a connection": "sqlite3.connect sqlite3.cursor sqlite3.execute psycopg2.connect psycopg.connect "
    "pymysql.connect mysql.connect "
    "duckdb.connect lmdb.open socket.socket socket.create_connection pymongo.MongoClient redis.Redis "
    "sqlalchemy.create_engine boto3.client",
    "a pool of workers": "multiprocessing.ThreadPool multiprocessing.Pool concurrent.ThreadPoolExecutor",
    "a weak reference": "weakref.ref weakref.WeakValueDictionary weakref.WeakKeyDictionary",
    "a read-only dict view": "types.MappingProxyType",
    "a memoryview": "builtins.memoryview",
    "a generator": "os.walk os.scandir glob.iglob pathlib.glob pathlib.rglob pathlib.iterdir pandas.iterrows "
    "torch.parameters torch.named_parameters",
    "a TensorBoard writer": "torch.SummaryWriter tensorboardX.SummaryWriter",
}
REFUSED = {name: what for what, names in _REFUSED.items() for name in names.split()}
"""By `short` name: calls whose result pickle refuses."""
INHERITED_ONLY = frozenset(
    f"multiprocessing.{name}"
    for name in words("Queue SimpleQueue JoinableQueue Lock RLock Semaphore Event Condition Barrier Value Array")
)
"""Pickle takes these while a worker starts, and at no other time."""
STREAMS = words("sys.stdout sys.stderr sys.stdin")
USED_UP = frozenset({"an open file", "an open archive", "a generator", "a dict view", "a memoryview"})
"""A library that is given one of these is taken to read it, not to keep it."""
LOST_TO_REDUCERS = frozenset({"a generator", "a connection", "a pool of workers", "a thread", "a TensorBoard writer"})
DICT_MAKERS = words("json yaml pickle tomllib tomli toml collections builtins")

DATA_PACKAGES = words(
    "builtins numpy pandas polars math cmath json yaml re os sys random time datetime statistics string pathlib glob "
    "shutil pickle matplotlib seaborn plotly PIL cv2 skimage logging warnings textwrap pprint hashlib heapq bisect "
    "timeit inspect IPython wandb subprocess joblib dill cloudpickle torchinfo torchsummary atexit signal"
)
"""Their functions and methods return plain data, and keep nothing that they are given."""
KEEPERS = words("numpy.vectorize numpy.frompyfunc joblib.Parallel joblib.delayed")
"""The exceptions."""
DATA_METHODS = words(
    "apply applymap agg aggregate transform fit_transform inverse_transform pipe groupby sort sort_values sort_index "
    "map filter assign predict predict_proba evaluate test validate score generate encode decode forward state_dict "
    "item tolist numpy format join index count read readline readlines write size sum mean max min submit imap "
    "starmap apply_async add_done_callback add_graph add_scalar add_image add_argument from_generator"
)
"""Methods that use their arguments on the spot."""
FLUENT_METHODS = words(
    "to cuda cpu float double half bfloat16 copy clone shuffle select map filter sort rename_column rename_columns "
    "remove_columns cast_column train_test_split shard take skip batch unbatch flatten fit compile split new "
    "to_iterable_dataset"
)
"""Methods whose result keeps what their object kept."""
SELF_METHODS = words("eval train share_memory share_memory_ requires_grad_ freeze __enter__")
MOVING_METHODS = words("to cuda cpu float double half bfloat16")
PATH_ALGEBRA = words("with_suffix with_name joinpath as_posix")
IMMUTABLE_PACKAGES = words("re typing typing_extensions math datetime fractions platform os pathlib string enum")
"""Nothing that their pure functions return can be changed."""
OBJECT_STORES = words("numpy pandas polars sklearn pickle joblib heapq random")
"""Data packages whose results may contain the very objects that they were given."""
ONLY_LOOKS = words("builtins.print builtins.id builtins.hash builtins.dir")
CHANGES_ARGUMENT = words(
    "shuffle heappush heappop heapify heapreplace insort insort_left insort_right copyto fill_diagonal setitem"
)
MUTATORS = words("append extend insert update setdefault pop remove clear add")
FILE_MAPPERS = words("numpy.memmap numpy.open_memmap numpy.load")
BUFFER_VIEWERS = words("numpy.frombuffer numpy.ndarray numpy.as_array numpy.asarray torch.frombuffer")
SHARED_VIEWS = FILE_MAPPERS | BUFFER_VIEWERS
CACHES = words("functools.lru_cache functools.cache")
STORING_METHOD = re.compile(r"(append|extend|insert|update|add|put|push|register|set)(left|_\w+)?$")
VIEW_METHODS = words(
    "numpy view view_as reshape squeeze unsqueeze permute transpose t detach flatten narrow select expand contiguous "
    "to cpu float long chunk split unbind get values items parameters named_parameters buffers state_dict"
)
"""Methods whose result may share its object's memory."""
CONTAINING_ATTRIBUTES = words("dataset datasets transform transforms module model train valid test")
CONTAINER_CLASSES = words("ModuleList ModuleDict Sequential ParameterList DatasetDict")
LAZY_PACKAGES = words("webdataset torchdata grain")
KEPT_AS = {
    "Compose": "transforms",
    "Lambda": "lambd",
    "Subset": "dataset",
    "ConcatDataset": "datasets",
    "RandomApply": "transforms",
    "ImageFolder": "root transform target_transform loader",
    "DatasetFolder": "root loader extensions transform target_transform",
    "Thread": "group target name args kwargs",
    "random_split": "dataset",
    "with_transform": "transform",
}
"""The attributes under which a library keeps its positional arguments."""
USED_ONCE = {"DataBlock": ("splitter", "get_items")}
"""Keywords that a library calls while it sets things up, and does not keep in what it makes."""
TRANSFORM_NAMES = ("transform", "transforms", "target_transform", "loader", "dataset", "datasets")
PLAIN_BASES = words("object Dataset IterableDataset Module ABC Generic NamedTuple Enum IntEnum Exception ValueError")
"""Base classes that call no method of a subclass but the special ones."""
TYPE_MAKERS = words(
    "collections.namedtuple typing.NamedTuple enum.Enum enum.IntEnum enum.Flag enum.IntFlag enum.StrEnum "
    "dataclasses.make_dataclass types.new_class"
)
WEIGHTLESS_MODULES = words("Module Sequential ModuleList ModuleDict ReLU Identity Flatten Dropout")
TRAINING_METHODS = words("step backward load_state_dict fit")

_PURE_PACKAGES = words(
    "typing typing_extensions collections dataclasses enum abc functools itertools operator math re string types "
    "contextlib numbers fractions copy attr attrs pydantic einops"
)
_PURE_BUILTINS = words(
    "abs all any bool bytes callable chr classmethod complex dict divmod enumerate filter float format frozenset "
    "getattr hasattr int isinstance issubclass iter len list map max min next object ord pow property range repr "
    "reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip"
)
_PURE_NAMES = words(
    "os.join os.basename os.dirname os.splitext os.cpu_count multiprocessing.cpu_count pathlib.Path pathlib.PurePath "
    "pathlib.PurePosixPath platform.system sys.startswith torch.device torch.is_available torch.no_grad "
    "torch.enable_grad torch.inference_mode torch.autocast torch.ReLU torch.GELU torch.Tanh torch.Sigmoid torch.SiLU "
    "torch.LeakyReLU torch.Identity torch.CrossEntropyLoss torch.MSELoss numpy.array numpy.dtype numpy.float32 "
    "jax.jit jax.vmap numba.jit numba.njit tensorflow.function flax.compact datetime.timedelta"
)
_PURE_PREFIXES = ("torchvision.transforms.", "albumentations.", "flax.linen.initializers.", "jax.nn.initializers.")


@lru_cache(maxsize=4096)
def is_pure(name: str) -> bool:
    """Whether a call gives the same in every process, changes nothing, and costs next to nothing."""
    package = package_of(name)
    if package == "builtins":
        return last_of(name) in _PURE_BUILTINS or name.endswith(("Error", "Exception", "Warning"))
    return package in _PURE_PACKAGES or short(name) in _PURE_NAMES or name.startswith(_PURE_PREFIXES)


_SOLVERS = ("scipy.", "sklearn.model_selection.", "sympy.", "networkx.", "functools.reduce", "tqdm.contrib.")


@lru_cache(maxsize=4096)
def returns_data(name: str) -> bool:
    if short(name) in KEEPERS:
        return False
    if name.startswith(_SOLVERS) and not last_of(name)[:1].isupper():
        return True
    tensor_function = package_of(name) == "torch" and (name.count(".") == 1 or ".functional." in name)
    return package_of(name) in DATA_PACKAGES or (tensor_function and name != "torch.compile") or "jax.numpy" in name


_FILE_PACKAGES = words("shutil subprocess zipfile tarfile urllib gdown git wget importlib site huggingface_hub")
_FILE_CALLS = words("write write_text write_bytes writelines extractall extract system rename symlink")


def may_write_modules(name: str) -> bool:
    """Whether a call may put in place a module that a later import needs."""
    return package_of(name) in _FILE_PACKAGES or last_of(name) in _FILE_CALLS


SURE_SETTER = re.compile(r"set_\w+$|seterr$|(manual_)?seed(_\w+)?$")
LIKELY_SETTER = re.compile(
    r"(set|register|enable|disable|configure|install|patch|use|add)(_?[A-Za-z]\w*)?$|"
    r"(manual_|random_)?seed(_\w+)?$|basicConfig$|dictConfig$|fileConfig$|"
    r"simplefilter$|filterwarnings$|field_size_limit$"
)
"""The name of a library function that changes the library's state, if its result is dropped."""
STATE_SETTERS = words(
    "os.chdir os.putenv os.unsetenv site.addsitedir dotenv.load_dotenv copyreg.pickle numpy.errstate "
    "numpy.printoptions decimal.localcontext pandas.option_context contextlib.chdir"
)
NOISY = words("builtins.print builtins.input os.system os.remove os.mkdir shutil.rmtree")
IMPURE_DECORATORS = words("interact interactive interact_manual register_line_magic register_cell_magic magics_class")
NEVER_FAILS = re.compile(
    r"^(random|time|signal|logging|warnings|threading|multiprocessing|numpy\.random)\.|seed|\.set_?\w+$|"
    r"\.(print|getpid|id|zeros|ones|empty|full|arange|frombuffer|reshape)$"
)
"""Calls in a Pool's initializer that are no reason to fear that it raises."""
STATE_HANDLES = words("decimal.getcontext logging.getLogger")
STATE_OF_ALL_CODE = words("builtins sys warnings copyreg locale")
HARMLESS_STATE = (
    "torch.backends.",
    "torch.cuda.",
    "torch.mps.",
    "torch.set_float32_matmul_precision",
    "torch.set_num_",
    "torch.autograd.set_detect_anomaly",
    "torch.use_deterministic_algorithms",
    "torch.multiprocessing.",
    "multiprocessing.",
    "multiprocess.",
    "jupyter_spawnsafe.",
    "random.seed",  # Python reseeds `random` after a fork.
    "sys.argv",
    "sys.std",
    "asyncio.",
    "IPython.",
)
"""State that does not change what workers compute."""
SEEDS_EVERYTHING = words("seed_everything set_seed set_determinism set_random_seed")
RANDOM_NAMES = re.compile(r"random|^rand|^multinomial$|^bernoulli$|^normal|^uniform|^dropout|^sample$|^init$", re.I)
"""Names in worker code that suggest a draw from NumPy's or torch's generator."""
DRAW_UNSEEN = words("sklearn scipy torch torchvision transformers albumentations skimage timm monai networkx")
"""Libraries that draw from those generators inside calls of any name."""
USES_PACKAGES = {
    "torchvision": "PIL torch numpy",
    "albumentations": "cv2 numpy",
    "datasets": "PIL numpy",
    "transformers": "PIL torch numpy",
    "fastai": "PIL torch numpy",
    "monai": "torch numpy",
    "timm": "PIL torch",
    "pandas": "numpy",
    "scipy": "numpy",
    "sklearn": "numpy",
    "seaborn": "matplotlib",
}
"""Libraries whose state also matters to code that uses the key."""

STAR_EXPORTS = {
    "np": "numpy",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "torch": "torch",
    "nn": "torch.nn",
    "os": "os",
}
STAR_EXPORTS |= {"partial": "functools.partial", "Path": "pathlib.Path", "pickle": "pickle", "random": "random"}
"""What these names mean when a star import, such as fastai's, brings them along."""

_WELL_KNOWN = words(
    "numpy pandas scipy sklearn skimage matplotlib seaborn plotly PIL cv2 torch torchvision torchaudio torchtext "
    "torchmetrics torch_geometric lightning pytorch_lightning transformers datasets accelerate diffusers peft timm "
    "tokenizers huggingface_hub tensorflow keras jax flax optax fastai monai albumentations einops tqdm requests yaml "
    "joblib dask multiprocess dill cloudpickle h5py numba sympy networkx nltk spacy librosa wandb xgboost lightgbm "
    "jupyter_spawnsafe"
)


def is_well_known(package: str) -> bool:
    """Whether it is surely installed, and not a file that the program puts in place."""
    return package in _WELL_KNOWN or package in sys.stdlib_module_names
