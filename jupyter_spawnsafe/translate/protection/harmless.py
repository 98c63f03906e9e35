"""The parts of Python that are known to delete, move and run nothing. All the rest is treated with care."""

from __future__ import annotations

_MODULES = """
    __future__ __main__ abc argparse array ast asyncio atexit base64 binascii bisect builtins bz2 cProfile calendar
    cmath codecs collections colorsys concurrent configparser contextlib contextvars copy copyreg csv dataclasses
    datetime decimal difflib dis email enum errno faulthandler filecmp fnmatch fractions functools gc getpass gettext
    glob graphlib gzip hashlib heapq hmac html http imghdr inspect io ipaddress itertools json keyword linecache locale
    logging lzma marshal math mimetypes mmap multiprocessing ntpath numbers operator optparse pathlib pdb pickle
    platform posixpath pprint profile pstats queue random re reprlib resource sched secrets select shelve shlex signal
    site socket sqlite3 ssl stat statistics string struct sys sysconfig tarfile tempfile textwrap threading time timeit
    tkinter token tokenize tomllib traceback tracemalloc types typing unicodedata unittest urllib uuid warnings wave
    weakref webbrowser xml zipfile zlib zoneinfo
"""
_OS = """
    DirEntry F_OK PathLike R_OK W_OK X_OK _exit access chdir chmod close cpu_count curdir devnull dup dup2 environ error
    extsep fdopen fork fsdecode fsencode fspath fstat fsync get_terminal_size getcwd getenv getloadavg getlogin getpid
    getppid getuid isatty kill linesep link lstat name nice pardir path pathsep pipe process_cpu_count putenv read
    readlink sched_getaffinity sched_setaffinity sep stat strerror symlink sysconf times uname unsetenv urandom utime
    wait waitpid write
"""
_OTHERS = """
    importlib.invalidate_caches importlib.metadata importlib.reload importlib.resources importlib.util.find_spec
    shutil.Error shutil.SameFileError shutil.copyfileobj shutil.disk_usage shutil.get_terminal_size
    shutil.ignore_patterns shutil.make_archive shutil.unpack_archive shutil.which
    subprocess.CalledProcessError subprocess.CompletedProcess subprocess.DEVNULL subprocess.PIPE subprocess.STDOUT
    subprocess.SubprocessError subprocess.TimeoutExpired
"""
_HARMLESS = frozenset({*_MODULES.split(), *(f"os.{name}" for name in _OS.split()), *_OTHERS.split()})
# The members of those modules that run code or commands from a string.
_EXCEPTIONS = (
    "asyncio.create_subprocess",
    "asyncio.subprocess",
    "builtins.__import__",
    "builtins.eval",
    "builtins.exec",
)


def is_harmless(name: str) -> bool:
    """Whether a dotted name of the standard library, or something that it is part of, is on the list."""
    if name.startswith(_EXCEPTIONS):
        return False
    parts = name.split(".")
    return any(".".join(parts[:count]) in _HARMLESS for count in range(1, len(parts) + 1))
