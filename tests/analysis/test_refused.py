"""Each `Refused` row says truly whether the reducers send such an object, and the check and the exporter follow it."""

import importlib.util
import json
import subprocess
import sys

import pytest

from jupyter_spawnsafe.libraries import REFUSED, REFUSED_BY_SUFFIX, refusal_of
from tests.analysis.marked import assert_marked
from tests.export.scripts import export

ROWS = REFUSED | {name: row for name, (*_, row) in REFUSED_BY_SUFFIX.items()}
SAMPLES = {
    "builtins.open": "open('a.txt')",
    "builtins.memoryview": "memoryview(b'a')",
    "io.open": "io.open('a.txt')",
    "io.FileIO": "io.FileIO('a.txt')",
    "io.TextIOWrapper": "io.TextIOWrapper(open('a.txt', 'rb'))",
    "io.BufferedReader": "io.BufferedReader(io.FileIO('a.txt'))",
    "codecs.open": "codecs.open('a.txt')",
    "os.fdopen": "os.fdopen(os.open('a.txt', os.O_RDONLY))",
    "gzip.open": "gzip.open('a.txt')",
    "gzip.GzipFile": "gzip.GzipFile('a.txt')",
    "bz2.open": "bz2.open('a.txt')",
    "bz2.BZ2File": "bz2.BZ2File('a.txt')",
    "lzma.open": "lzma.open('a.txt')",
    "lzma.LZMAFile": "lzma.LZMAFile('a.txt')",
    "pathlib.open": "pathlib.Path('a.txt').open()",
    "tempfile.TemporaryFile": "tempfile.TemporaryFile()",
    "tempfile.NamedTemporaryFile": "tempfile.NamedTemporaryFile()",
    "mmap.mmap": "mmap.mmap(-1, 8)",
    "csv.reader": "csv.reader(['a'])",
    "csv.writer": "csv.writer(open('b.txt', 'w'))",
    "csv.DictReader": "csv.DictReader(['a'])",
    "csv.DictWriter": "csv.DictWriter(open('b.txt', 'w'), ['a'])",
    "zipfile.ZipFile": "zipfile.ZipFile('a.zip')",
    "zipfile.open": "zipfile.ZipFile('a.zip').open('a.txt')",
    "tarfile.open": "tarfile.open('a.tar')",
    "tarfile.TarFile": "tarfile.TarFile('a.tar')",
    "tarfile.extractfile": "tarfile.open('a.tar').extractfile('a.txt')",
    "os.walk": "os.walk('.')",
    "os.scandir": "os.scandir('.')",
    "glob.iglob": "glob.iglob('*')",
    "pathlib.glob": "pathlib.Path().glob('*')",
    "pathlib.rglob": "pathlib.Path().rglob('*')",
    "sqlite3.connect": "sqlite3.connect('a.db')",
    "sqlite3.cursor": "sqlite3.connect('a.db').cursor()",
    "sqlite3.execute": "sqlite3.connect(':memory:').execute('select 1')",
    "socket.socket": "socket.socket()",
    "socket.create_connection": "socket.create_connection((server := socket.create_server(('127.0.0.1', 0)))"
    ".getsockname())",
    **{f"threading.{name}": f"threading.{name}()" for name in ("Lock", "RLock", "Condition", "Event", "Semaphore")},
    "threading.BoundedSemaphore": "threading.BoundedSemaphore()",
    "threading.Barrier": "threading.Barrier(2)",
    "threading.local": "threading.local()",
    "threading.Thread": "threading.Thread()",
    "threading.Timer": "threading.Timer(1, print)",
    "_thread.allocate_lock": "_thread.allocate_lock()",
    **{f"queue.{name}": f"queue.{name}()" for name in ("Queue", "LifoQueue", "PriorityQueue", "SimpleQueue")},
    "concurrent.ThreadPoolExecutor": "concurrent.futures.ThreadPoolExecutor()",
    "multiprocessing.ThreadPool": "multiprocessing.pool.ThreadPool(1)",
    "multiprocessing.Pool": "multiprocessing.Pool(1)",
    "weakref.ref": "weakref.ref(int)",
    "weakref.WeakValueDictionary": "weakref.WeakValueDictionary()",
    "weakref.WeakKeyDictionary": "weakref.WeakKeyDictionary()",
    "types.MappingProxyType": "types.MappingProxyType({})",
    "numpy.load": "numpy.savez('a.npz', a=1) or numpy.load('a.npz')",
    "pandas.iterrows": "pandas.DataFrame().iterrows()",
    "torch.parameters": "torch.nn.ReLU().parameters()",
    "torch.named_parameters": "torch.nn.ReLU().named_parameters()",
    "tensorboardX.SummaryWriter": "tensorboardX.SummaryWriter('logs')",
    "h5py.File": "h5py.File('a.h5', 'w').close() or h5py.File('a.h5')",
    "tables.open_file": "tables.open_file('b.h5', 'w')",
    "netCDF4.Dataset": "netCDF4.Dataset('a.nc', 'w').close() or netCDF4.Dataset('a.nc')",
    "rasterio.open": "rasterio.open('a.tif', 'w', driver='GTiff', width=1, height=1, count=1, dtype='uint8')"
    ".close() or rasterio.open('a.tif')",
    "cv2.VideoCapture": "cv2.VideoCapture()",
    "cv2.VideoWriter": "cv2.VideoWriter()",
    **{
        f"cv2.{name}": f"cv2.{name}()"
        for name in ("createCLAHE", "SIFT_create", "ORB_create", "BFMatcher", "FlannBasedMatcher", "QRCodeDetector")
    },
    "cv2.createBackgroundSubtractorMOG2": "cv2.createBackgroundSubtractorMOG2()",
    "cv2.createBackgroundSubtractorKNN": "cv2.createBackgroundSubtractorKNN()",
    "cv2.KalmanFilter": "cv2.KalmanFilter(2, 1)",
    "cv2.StereoSGBM_create": "cv2.StereoSGBM_create()",
    "ctypes.CDLL": "ctypes.CDLL(__import__('ctypes.util').util.find_library('m') or 'msvcrt')",
    "ctypes.PyDLL": "ctypes.PyDLL(__import__('ctypes.util').util.find_library('m') or 'msvcrt')",
    "cv2.SIFT.create": "cv2.SIFT.create()",
    "cv2.ORB.create": "cv2.ORB.create()",
    "cv2.StereoSGBM.create": "cv2.StereoSGBM.create()",
    "cv2.StereoBM_create": "cv2.StereoBM_create()",
    "cv2.StereoBM.create": "cv2.StereoBM.create()",
    "cv2.KeyPoint": "cv2.KeyPoint(1, 1, 1)",
    "torch.jit.trace_module": "torch.jit.trace_module(torch.nn.ReLU(), {'forward': torch.ones(1)})",
    "ctypes.LoadLibrary": "ctypes.cdll.LoadLibrary(__import__('ctypes.util').util.find_library('m') or 'msvcrt')",
    "sympy.lambdify": "sympy.lambdify(sympy.Symbol('x'), sympy.Symbol('x') + 1)",
    "torch.jit.script": "torch.jit.script(torch.nn.ReLU())",
    "torch.jit.trace": "torch.jit.trace(torch.nn.ReLU(), torch.ones(1))",
    "torch.jit.load": "torch.jit.script(torch.nn.ReLU()).save('a.pt') or torch.jit.load('a.pt')",
    "torch.weight_norm": "torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(1, 1))",
    "duckdb.connect": "duckdb.connect()",
    "lmdb.Environment": "lmdb.Environment('b.lmdb')",
    "lmdb.open": "lmdb.open('a.lmdb')",
    "sqlalchemy.create_engine": "sqlalchemy.create_engine('sqlite://')",
}
NO_SAMPLE = {
    "needs a server": "psycopg2.connect psycopg.connect pymysql.connect mysql.connect pymongo.MongoClient redis.Redis "
    "boto3.client",
    "needs a second library": "pandas.HDFStore torch.SummaryWriter",
    "is another type on some Pythons": "shelve.open pathlib.iterdir",
}
PROGRAM = """
import concurrent.futures, importlib, json, multiprocessing.pool, pathlib, sys, tarfile, zipfile
import jupyter_spawnsafe

def is_sent(sample):
    process = multiprocessing.get_context("spawn").Process(target=id, args=(sample,))
    try:
        process.start()
    except Exception:
        return False
    process.join()
    return process.exitcode == 0

if __name__ == "__main__":
    jupyter_spawnsafe.enable()
    pathlib.Path("a.txt").write_text("a")
    with zipfile.ZipFile("a.zip", "w") as zipped, tarfile.open("a.tar", "w") as tarred:
        zipped.write("a.txt")
        tarred.add("a.txt")
    sent = {}
    for name, code in json.load(sys.stdin).items():
        package = name.partition(".")[0]
        sent[name] = is_sent(eval(code, {package: importlib.import_module(package)}))
    pathlib.Path("sent.json").write_text(json.dumps(sent))
"""


def test_every_row_has_a_sample_or_a_reason():
    excused = " ".join(NO_SAMPLE.values()).split()
    assert ROWS.keys() <= {*SAMPLES, *excused}
    assert not any(ROWS[name].reducers_send for name in excused)


def sent_of(samples, folder):
    (folder / "send.py").write_text(PROGRAM)
    subprocess.run([sys.executable, "send.py"], input=json.dumps(samples), text=True, cwd=folder, check=True)
    return json.loads((folder / "sent.json").read_text())


def row_of(name):
    return ROWS.get(name) or refusal_of(name)


def package_of(name):
    package = name.partition(".")[0]
    return "stdlib" if package in sys.stdlib_module_names else package


@pytest.mark.parametrize("package", sorted(set(map(package_of, SAMPLES))))
def test_the_rows_agree_with_the_reducers(package, tmp_path):
    if package != "stdlib" and not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    samples = {name: code for name, code in SAMPLES.items() if package_of(name) == package}
    assert sent_of(samples, tmp_path) == {name: row_of(name).reducers_send for name in samples}


HANDLES = {
    "h5py.File": "import h5py\nhandle = h5py.File('a.h5', 'w')",
    "sqlite3.connect": "import sqlite3\nhandle = sqlite3.connect(':memory:')",
    "csv.reader": "import csv\nhandle = csv.reader(open('a.csv'))",
    "shelve.open": "import shelve\nhandle = shelve.open('a')",
}
SEND = "import multiprocessing\nmultiprocessing.Process(target=print, args=(handle,)).start()"
READ = "import multiprocessing\ndef work(): print(handle)\nmultiprocessing.Process(target=work).start()"


@pytest.mark.parametrize("made", HANDLES.values(), ids=HANDLES)
def test_the_reducers_do_not_hush_a_handle_that_they_cannot_send(made):
    assert_marked(f"%spawnsafe on\n{made}  # object\n{SEND}")


def test_they_do_hush_a_file_that_they_can():
    assert_marked(f"handle = open('a.csv')  # object\n{SEND}")
    assert_marked(f"%spawnsafe on\nhandle = open('a.csv')\n{SEND}")


@pytest.mark.parametrize("use", [SEND, READ], ids=["sent", "read"])
def test_an_export_says_what_the_reducers_cannot_send(use):
    caution = "line 2: this is a CSV reader or writer, and not even the reducers can send it to a Process"
    assert caution in " ".join(export(f"{HANDLES['csv.reader']}\n{use}").warnings)
    assert "May still fail" not in export(f"handle = open('a.csv')\n{use}").text


REFUSED_IN_TASKS = {
    "a queue": "from multiprocessing import Queue\nargument = Queue()",
    "an unwilling object": "class Home:\n    def __getstate__(self): raise TypeError\nargument = Home()",
}


@pytest.mark.parametrize("made", REFUSED_IN_TASKS.values(), ids=REFUSED_IN_TASKS)
def test_the_check_foretells_what_the_reducers_refuse_in_a_task(made, tmp_path):
    head = f"import jupyter_spawnsafe, multiprocessing\njupyter_spawnsafe.enable()\n{made}"
    task = "with multiprocessing.get_context('spawn').Pool(1) as pool:\n    pool.apply(id, (argument,))"
    assert_marked(f"{head}  # object\n{task}", kind="script")
    run = subprocess.run([sys.executable, "-c", f"{head}\n{task}"], cwd=tmp_path, capture_output=True, text=True)
    assert "UnsendableError" in run.stderr


def test_what_is_computed_from_a_shared_array_is_no_shared_array():
    assert_marked("from multiprocessing import *\nQueue().put(sum(Array('i', 3)))\nQueue().put(Value('i').value + 1)")
