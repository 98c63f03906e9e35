"""A script stands alone only if all that touches its workers was read or is known. These need no run."""

import pytest

from tests import harness
from tests.export.scripts import export, printed

HEAD = "import multiprocessing as mp\n"
START = "\nwith mp.Pool(1) as pool:\n    print(pool.map(work, [1]))"
IDLE = "\ndef work(x): return x"
READS = "\ndef work(x): return thing"

STATE = {
    "an unknown call": "import stranger\nstranger.prepare()" + IDLE,
    "an unknown call whose result is kept": "import stranger\nhandle = stranger.load()" + IDLE,
    "an unknown import": "import stranger" + IDLE,
    "an unknown import in a function": "def load():\n    import stranger\nload()" + IDLE,
    "a known package's unknown call": "import pygame\npygame.init()" + IDLE,
    "a signal handler": "import signal\nold = signal.signal(10, signal.SIG_IGN)" + IDLE,
    "a descriptor": "import os\nthing = os.open('a', 0)" + READS,
    "the output": "import sys\nsys.stdout = open('log', 'w')" + IDLE,
    "a hook after fork": "import os\nos.register_at_fork(after_in_child=print)" + IDLE,
    "a builtin": "import builtins\nbuiltins.size = len([1])\nbuiltins.size += 1\ndef work(x): return size",
    "a setter in a thread": "import numpy, threading\nthreading.Thread(target=numpy.seterr, args=['raise']).start()"
    "\ndef work(x): return numpy.log(x)",
    "a setter in an operator": "import numpy\nclass A:\n    def __neg__(self): numpy.seterr(all='raise')\n-A()"
    "\ndef work(x): return numpy.log(x)",
    "a setter in a function": "import numpy\ndef f(): numpy.seterr(all='raise')\nf()\ndef work(x): return numpy.log(x)",
    "state under another library": "import numpy, librosa\nnumpy.seterr(all=input())\ndef work(x): return librosa.f(x)",
    "a library's table": "import mimetypes\nmimetypes.types_map.pop('.a')\ndef work(x): return mimetypes.guess_type(x)",
    "an entry of that": "import sklearn\nsklearn.TABLE.get('a')['b'] = 1\ndef work(x): return sklearn.f(x)",
    "an imported list": "from sklearn import NAMES, f\nNAMES += ['a']\ndef work(x): return f(x)",
    "a log file": "import logging\nlogging.basicConfig(filename='a', filemode='w')\ndef work(x): logging.info(x)",
    "a handler": "import logging\nlog = logging.getLogger()\nlog.addHandler(logging.FileHandler('a'))"
    "\ndef work(x): log.info(x)",
    "the figure": "import matplotlib.pyplot as plt\nplt.plot([1])\ndef work(x): plt.savefig('a')",
    "another generator": "import cv2\ncv2.setRNGSeed(1)\ndef work(x): return cv2.randu(x)",
    "a patch": "import json\ndef f(x): return thing\nthing = input()\njson.dumps = f\ndef work(x): json.dumps(x)",
    "gradients": "import torch\nthing = torch.nn.Linear(1, 1)\ntorch.set_grad_enabled(False)" + READS,
    "a submodule": "import xml\ndef load():\n    import xml.dom\nload()\ndef work(x): return xml.dom",
    "a reload": "import importlib, json\nimportlib.reload(json)" + IDLE,
    "eval": "eval(input())" + IDLE,
    "a filled cache": "import functools\n@functools.cache\ndef f(): return []\nf().append(1)\ndef work(x): return f()",
    "an address": "thing = [input()]\ndef work(x): return id(thing)",
    "two views": "import numpy\nthing = numpy.zeros(2)\nflat = thing.ravel()\n"
    "def work(x):\n    flat[0] = 1\n    return thing.sum()",
    "a plot by pandas": "import matplotlib, pandas\nmatplotlib.rcParams['a'] = input()\n"
    "def work(x): pandas.Series().plot()",
    "a setting that came too late": "import logging\nlogging.info('a')\nlogging.basicConfig(level=10)\n"
    "def work(x): logging.info(x)",
    "a variable after an import": "import os, sklearn\nos.environ['SKLEARN_ASSUME_FINITE'] = '1'\n"
    "def work(x): return sklearn.get_config()",
    "a computed variable": "import os, numpy\nos.environ.update({input(): '1'})\ndef work(x): return numpy.ones(x)",
    "a variable of Python's": "import os, tempfile\ntempfile.gettempdir()\nos.environ.setdefault('TMPDIR', '.')\n"
    "def work(x): return tempfile.gettempdir()",
    "attributes in common": "class A:\n    state = {}\n    def __init__(self): self.__dict__ = self.state\n"
    "A().size = input()\ndef work(x): return A().size",
    "a NaN": "import numpy\nthing = [numpy.nan, input()]\ndef work(x): return thing[x] is numpy.nan",
}
LOOKS = {
    "a set's order": "thing = set(input().split())\ndef work(x): return list(thing).index(x)",
    "a constant set's order": "THING = {'a', 'b'}\ndef work(x): return ' '.join(THING)",
    "a set's first": "thing = set(input().split())\ndef work(x): return thing.pop()",
    "a set as text": "thing = set(input().split())\ndef work(x): print(thing)",
    "a NaN as a key": "import numpy\nthing = {}\nfor key in [1.0, numpy.nan]:\n    thing[key] = input()" + READS,
    "a NaN in a frame": "import numpy, pandas\nthing = pandas.read_csv('a')\n"
    "def work(x): return thing.a[x] in (None, numpy.nan)",
    "a class as text": "class A(Exception): pass\ndef work(x):\n    try:\n        raise A\n"
    "    except Exception as error:\n        return f'{type(error)}'",
    "a weight's gradient": "import torch\nthing = torch.nn.Linear(1, 1)\ndef work(x): return thing.weight.grad",
    "an array's strides": "import numpy\nthing = numpy.zeros(4)[::2]\ndef work(x): return thing.strides",
    "a write through a reshaped slice": "import numpy\nthing = numpy.zeros((2, 2))[:, :1]\n"
    "def work(x):\n    thing.ravel()[0] = 1\n    return thing.sum()",
    "a write beside a transpose": "import numpy\narray = numpy.zeros((2, 2))\nthing = array.T\n"
    "def work(x):\n    array[0, 1] += x\n    return thing.sum()",
    "a method that writes": "import numpy, scipy.sparse\narray = numpy.ones(1)\n"
    "thing = scipy.sparse.csr_matrix((array, [0], [0, 1]))\ndef work(x):\n    array.fill(2)\n    return thing.sum()",
    "a function that writes": "import numpy\narray = numpy.ones(2)\nthing = array[:1]\n"
    "def work(x):\n    numpy.put(array, 0, 2)\n    return thing.sum()",
    "the identity of a string": "EVAL = 'eval'\nthing = EVAL if input() else 'a'\ndef work(x): return thing is EVAL",
    "what a hook leaves out": "class A:\n    def __getstate__(self): return {**self.__dict__, 'rows': []}\n"
    "thing = A()\nthing.rows = [input()]\ndef work(x): return thing.rows",
    "what a hook resets": "class A:\n    def __getstate__(self): return self.__dict__\n"
    "    def __setstate__(self, state):\n        self.__dict__ = state\n        self.count = 0\n"
    "thing = A()\nthing.count = input()\ndef work(x): return thing.count",
    "a tensor over an array": "import numpy, torch\narray = numpy.zeros(1)\nthing = torch.from_numpy(array)\n"
    "def work(x):\n    array[0] = 1\n    return thing.item()",
}
COPIES = {
    "a base that calls its class": "import collections\nclass A(collections.OrderedDict):\n"
    "    def __init__(self, size): self.size = size\nthing = A(input())",
    "a dict that is its own attributes": "class A(dict):\n    def __init__(self, a): self.__dict__ = self\n"
    "thing = A(input())",
    "a file that may be an archive": "import numpy\nthing = numpy.load(input())",
    "a picture's pixels": "from PIL import Image\nthing = Image.new('L', (1, 1)).load()",
    "a graph's view": "import networkx\nthing = networkx.path_graph(2).edge_subgraph([])",
    "from a hook": "import hashlib, json\nthing = json.loads('{}', object_hook=lambda row: hashlib.md5())",
    "an exception's class": "class A(Exception):\n    def __init__(self, a): super().__init__(f'bad {a}')\n"
    "thing = A(input())",
    "a caught exception": "thing = []\ntry:\n    int(input())\nexcept ValueError as error:\n    thing.append(error)",
    "a hard mask": "import numpy\nthing = numpy.ma.array([1])\nthing.harden_mask()",
    "a change to a lent part": "from PIL import Image\nthing = Image.new('L', (1, 1))\nthing.getexif()[274] = 6",
    "a frozen array": "import numpy\nthing = numpy.zeros(1)\nthing.setflags(write=False)",
    "another byte order": "import numpy\nthing = numpy.fromfile('a', dtype='>i2')",
    "a tensor's hook": "import torch\nthing = torch.zeros(1).requires_grad_()\nthing.register_hook(print)",
    "an unknown kind": "import hashlib\nthing = hashlib.md5()",
    "a match": "import re\nthing = [re.compile('a').match(input())]",
    "a struct": "import struct\nthing = struct.Struct('i')",
    "a hidden object's method": "import numpy\nthing = [numpy.random.rand, input()]",
    "the environment": "import os\nthing = [os.environ, input()]",
    "a lazy picture": "from PIL import Image\nthing = Image.open('a')",
    "an attribute of a frame": "import pandas\nthing = pandas.DataFrame()\nthing.source = 'a'",
    "an array's flag": "import numpy\nthing = numpy.zeros(1)\nthing.flags.writeable = False",
    "an array's subclass": "import numpy\nclass A(numpy.ndarray): pass\nthing = A(1)",
    "a chunked reader": "import pandas\nthing = pandas.read_csv('a', chunksize=2)",
    "rows as named tuples": "import pandas\nthing = list(pandas.read_csv('a').itertuples())",
    "in a frame": "import pandas, hashlib\nthing = pandas.DataFrame({'a': [hashlib.md5()]}).head()",
    "in a column": "import pandas, hashlib\nframe = pandas.DataFrame()\nframe['a'] = [hashlib.md5()]\nthing = frame.a",
    "from a callback": "import pandas, re\nthing = pandas.Series().apply(lambda text: re.match('a', text))",
    "from a library's callback": "import pandas, hashlib\nthing = pandas.Series().map(hashlib.md5)",
    "a view of shared memory": "import numpy\nthing = numpy.frombuffer(mp.RawArray('d', 4)).reshape(2, 2).T",
    "a gradient": "import torch\nthing = torch.cat([torch.nn.Linear(1, 1)(torch.ones(1)) * 2])",
    "a pruned layer": "import torch\nthing = torch.nn.Linear(1, 1)\ntorch.nn.utils.spectral_norm(thing)",
    "a tensor's attribute": "import torch\nthing = torch.zeros(1)\nthing.name = input()",
    "a counter's attribute": "import collections\nthing = collections.Counter()\nthing.name = input()",
    "a library's dict view": "import torch\nthing = torch.nn.ReLU().state_dict().keys()",
    "a graph's generator": "import networkx\nthing = networkx.connected_components(networkx.Graph())",
    "a finalizer": "class A:\n    def __del__(self): print()\nthing = A()",
    "an allocator": "class A(str):\n    def __new__(cls, a, b): return str.__new__(cls, a)\nthing = A(input(), 2)",
    "a filling hook": "class A(dict):\n    def __setitem__(self, k, v): self.log.append(k)\nthing = A(a=input())",
    "nested lists": "thing = []\nfor _ in range(9999):\n    thing = [thing]",
    "a method of a file": "thing = open('a').readline",
}
NAMED_IN_TEXT = {
    "a query": "import pandas\nRULES = ['a > @cut']\ndef work(x): return pandas.DataFrame().query(RULES[x])",
    "an expression": "import pandas\ndef work(x): return pandas.eval('cut * 2')",
    "a formula": "import statsmodels.formula.api as smf\ndef work(x): return smf.ols('y ~ I(x > cut)').fit().nobs",
}
CHANGED_UNSEEN = {
    "a method as a callback": "import pandas\npandas.Series([{'b': 1}]).apply(TABLE.update)",
    "ChainMap": "import collections\ncollections.ChainMap(TABLE)['a'] = 2",
    "itemgetter": "import operator\noperator.itemgetter('a')(TABLE).append(2)",
    "methodcaller": "import operator\noperator.methodcaller('clear')(TABLE)",
    "match": "match TABLE:\n    case {'a': [[*_] as inner]}:\n        inner.append(2)",
    "an exception": "try:\n    raise KeyError(TABLE)\nexcept KeyError as error:\n    error.args[0].clear()",
    "an operator": "class A:\n    def __add__(self, other): other.clear()\nA() + TABLE",
    "a generator": "def f(): (yield).clear()\ng = f()\nnext(g)\ng.send(TABLE)",
    "cast": "import typing\ntyping.cast(dict, TABLE).clear()",
    "a table's cell": "import pandas\npandas.Series(TABLE)['a'].clear()",
    "a split": "import sklearn\nsklearn.model_selection.train_test_split(TABLE['a'])[0][0].clear()",
    "max": "max(TABLE['a'], []).append(2)",
    "groupby": "import itertools\nfor _, group in itertools.groupby(TABLE['a']):\n    next(group).append(2)",
}
UNSEEN_WORKERS = {
    "a computed method": "getattr(mp.Pool(), input())(lambda: 1, [1])",
    "a computed module": "import importlib\nimportlib.import_module(input()).Pool().map(lambda: 1, [1])",
    "a count in options": "import scipy\nscipy.optimize.basinhopping(lambda: 1, 0, {'options': {'workers': 2}})",
    "a count in a trainer's settings": "import trl\ntrl.SFTTrainer(args=trl.SFTConfig(dataset_num_proc=2))",
    "a function": "import stranger\nstranger.run(lambda: 1)",
    "a function in an object": "import stranger\njob = stranger.Job()\njob.steps = [lambda: 1]\njob.run()",
    "a decorator": "import stranger\n@stranger.task\ndef f(): pass",
    "a base class": "import stranger\nclass Job(stranger.Task): pass",
    "a count": "import stranger\nstranger.run('a', n_jobs=2)",
    "a count for a method": "import stranger\nstranger.Job().run(cores=2)",
    "a pool": "import numpy\nnumpy.apply(mp.Pool().map)",
    "a pool as an attribute": "import sklearn\nmodel = sklearn.Model()\nmodel.pool = mp.Pool()",
    "a pool in options": "import scipy\nscipy.solve(options={'map': mp.Pool().map})",
    "a count set later": "import torch\nloader = torch.utils.data.DataLoader([])\nloader.num_workers = 2",
    "a loader without a row": "import torch_geometric\ntorch_geometric.loader.DenseDataLoader([lambda: 1], **options)",
    "a task from an operator": "class A:\n    def __or__(self, f): mp.Pool().map(f, [1])\nA() | (lambda x: x)",
    "a task from a library": "import pandas\npandas.Series([lambda x: x]).apply(lambda f: mp.Pool().map(f, [1]))",
    "a chosen backend": "import joblib, sklearn\nwith joblib.parallel_backend('multiprocessing'):\n"
    "    sklearn.cross_val_score(scoring=lambda: 1, n_jobs=2)",
    "a computed class": "getattr(mp, input())(target=lambda: 1).start()",
    "a string": "import cProfile\ncProfile.run('mp.Pool().map(f, [1])')",
    "exec": "exec(open('a').read())",
}
KNOWN = {
    "an array's file": "import numpy\nthing = numpy.load(input() + '.npy')" + READS,
    "a set whose order does not matter": "thing = set(input().split())\n"
    "def work(x): return x in thing, sorted(thing), len(thing), any(word in x for word in thing)",
    "families": "import numpy, pandas\nthing = pandas.DataFrame(numpy.ones(2)).dropna().to_numpy() * 2" + READS,
    "a converted picture": "import numpy\nfrom PIL import Image\nthing = numpy.array(Image.open('a'))" + READS,
    "a variable before the import": "import os\nos.environ['A'] = '1'\nimport numpy\ndef work(x): return numpy.ones(x)",
    "a variable of the program's own": "import os, numpy\nos.environ['A'] = '1'\n"
    "def work(x): return numpy.ones(x), os.getenv('A')",
    "a harmless variable": "import os, numpy\nos.environ['OMP_NUM_THREADS'] = '1'\ndef work(x): return numpy.ones(x)",
    "an error's text": "thing = []\ntry:\n    int(input())\nexcept ValueError as error:\n"
    "    thing += [str(error), f'{error}']" + READS,
    "a hook that keeps what is read": "class A:\n    def __getstate__(self): return {**self.__dict__, 'log': []}\n"
    "thing = A()\nthing.log, thing.rows = [1], [input()]\ndef work(x): return thing.rows",
    "a plot": "import matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()" + IDLE,
    "a detached result": "import torch\nthing = torch.nn.Linear(1, 1)(torch.ones(1)).detach()" + READS,
    "no gradients": "import torch\nwith torch.no_grad():\n    thing = torch.nn.Linear(1, 1)(torch.ones(1))" + READS,
    "a redirection that is over": "import contextlib\nwith contextlib.redirect_stdout(None):\n    print()" + IDLE,
    "a seed and a tokenizer": "import transformers\ntransformers.set_seed(1)\n"
    "thing = transformers.AutoTokenizer.from_pretrained('a')" + READS,
    "an environment": "import gymnasium as gym\nclass A(gym.Env): pass\ngym.register('A-v0', entry_point=A)\n"
    "def work(x): return gym.make('A-v0').reset()",
    "code that never runs": "def unused():\n    import os\n    os.umask(0)" + IDLE,
}
REPEATED = {
    "a class's attributes": (
        "class CFG:\n    size = 1\n    names = []\ndef configure(): CFG.size = len(open(__file__).name[:3])\n"
        "configure()\nCFG.names.append(str(CFG.size))\ndef work(x): return CFG.size, CFG.names",
        "[(3, ['3'])]",
    ),
    "logging": (
        "import logging, sys\nLEVEL = logging.INFO\n"
        "logging.basicConfig(level=LEVEL, stream=sys.stdout, format='%(name)s %(message)s')\n"
        "log = logging.getLogger('a')\nlog.setLevel(logging.DEBUG)\ndef work(x): log.debug(x)",
        "a 1\n[None]",
    ),
    "a seed": (
        "import numpy\nnumpy.random.seed(0)\nnumpy.random.rand()\ndef work(x): return round(numpy.random.rand(), 3)",
        "[0.715]",
    ),
    "a module from a package": (
        "from os import path\nthing = [path, str(path.sep)]\nthing.reverse()\n"
        "def work(x): return thing[1].basename('a')",
        "['a']",
    ),
}


@pytest.mark.parametrize("code", STATE.values(), ids=STATE)
def test_state_that_workers_may_lack(code):
    assert not export(HEAD + code + START).standalone


@pytest.mark.parametrize("code", COPIES.values(), ids=COPIES)
def test_a_copy_that_is_not_known_to_be_faithful(code):
    assert not export(HEAD + code + READS + START).standalone


@pytest.mark.parametrize("code", LOOKS.values(), ids=LOOKS)
def test_a_look_at_what_a_copy_does_not_keep(code):
    assert not export(HEAD + code + START).standalone


@pytest.mark.parametrize("code", CHANGED_UNSEEN.values(), ids=CHANGED_UNSEEN)
def test_a_constant_that_unread_code_has_held_is_sent(code):
    table = "TABLE = {'a': [[1]]}\ndef work(x): return len(TABLE)\n"
    assert "send_to_workers" not in export(HEAD + table + START).text
    assert 'send_to_workers("TABLE")' in export(HEAD + table + code + START).text


@pytest.mark.parametrize("code", NAMED_IN_TEXT.values(), ids=NAMED_IN_TEXT)
def test_a_global_that_a_library_finds_by_its_name_is_sent(code):
    assert 'send_to_workers("cut")' in export(HEAD + "cut = int(input())\n" + code + START).text


def test_a_lambda_that_a_result_keeps_is_lifted(tmp_path):
    code = "import numpy\nthing = numpy.full(1, lambda x: x + 1)\ndef work(x): return thing[0](x)"
    assert printed(export(HEAD + code + START, strategy="hoist"), tmp_path) == "[2]"


@pytest.mark.parametrize("code", UNSEEN_WORKERS.values(), ids=UNSEEN_WORKERS)
def test_workers_that_may_start_unseen(code):
    assert not export(HEAD + code).standalone


@pytest.mark.parametrize("code", KNOWN.values(), ids=KNOWN)
def test_what_is_known_stands_alone(code):
    assert export(HEAD + code + START, strategy="hoist").standalone


def test_workers_that_get_functions_by_value_are_sent_globals(tmp_path):
    if not harness.dill_works():
        pytest.skip("needs a dill that works on this Python")
    code = (
        "import multiprocess\nsizes = {}\nsizes['a'] = len(__file__[:2])\ndef inner(): return sizes['a']\n"
        "def work(x): return sizes['a'] + inner()\n"
        "with multiprocess.get_context('spawn').Pool(1) as pool:\n    print(pool.map(work, [1]))"
    )
    assert printed(export(code, strategy="hoist"), tmp_path) == "[4]"
    assert not export(code.replace("def inner():", "def inner():\n    global seen\n    seen = 1\n   ")).standalone


def test_a_method_that_only_a_library_calls_in_workers_gets_its_globals():
    code = (
        "import json\nclass Sink:\n    def write(self, text): return prefix\nprefix = input()\nSink().write('')\n"
        "def work(x): json.dump(x, Sink())"
    )
    assert 'send_to_workers("prefix")' in export(HEAD + code + START).text


def test_an_unknown_library_is_no_blocker_where_it_cannot_touch_workers():
    assert export("import stranger\nprint(stranger.load('a'))").standalone
    assert export(HEAD + IDLE + START + "\nimport stranger\nstranger.save('a')").standalone


@pytest.mark.parametrize(("code", "output"), REPEATED.values(), ids=REPEATED)
def test_set_up_reaches_workers(code, output, tmp_path):
    assert printed(export(HEAD + code + START, strategy="hoist"), tmp_path) == output
