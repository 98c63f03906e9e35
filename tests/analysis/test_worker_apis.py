"""Each row of the worker table. Its claims about real libraries are tested in tests/libraries."""

import pytest

from tests.analysis.marked import assert_marked, findings

SENT = {
    "process alias": "import multiprocessing as m\nm.Process(target=F).start()",
    "process kwargs": "from multiprocessing import Process as P\nP(target=print, kwargs={'end': F}).start()",
    "context": "import multiprocessing as m\nm.get_context('spawn').Pool(2, F)",
    "pool class": "from multiprocessing.pool import Pool\nPool().starmap_async(print, [(1, F)])",
    "pool keywords": "from torch.multiprocessing import Pool\nPool().apply(func=print, kwds={'end': F})",
    "fork pool task": "import multiprocessing as m\nm.get_context('fork').Pool().imap(F, [1])",
    "executor": "from concurrent import futures\n"
    "futures.ProcessPoolExecutor(initializer=print, initargs=(F,)).submit(abs)",
    "process_map": "from tqdm.contrib.concurrent import process_map\nprocess_map(F, [1])",
    "pipe": "from multiprocessing import Pipe\na, b = Pipe()\na.send([F])",
    "proxy": "from multiprocessing import Manager\nshared = Manager().dict()\nshared['f'] = F",
    "registry": "from multiprocessing.managers import BaseManager as B\nB.register('f', F)\nB().start()",
    "loader init": "import torch\ntorch.utils.data.DataLoader([1], num_workers=2, worker_init_fn=F)",
    "loader positional": "from torch.utils import data\ndata.DataLoader([1], 1, False, None, None, 2, F)",
    "sampler item": "from torch.utils.data import *\nlist(DataLoader([1], sampler=[F], num_workers=1))",
    "monai": "from monai.data import DataLoader, Dataset\nDataLoader(Dataset([1], F), 2)",
    "geometric": "from torch_geometric.loader import NeighborLoader\nNeighborLoader(1, transform=F, num_workers=2)",
    "trainer": "from transformers import *\n"
    "Trainer(args=TrainingArguments(dataloader_num_workers=2), data_collator=F).train()",
    "fastai": "from fastai.vision.all import *\nImageDataLoaders.from_name_func('.', [], F)",
    "keras": "import keras\nclass D(keras.utils.PyDataset): pass\n"
    "d = D(workers=2, use_multiprocessing=True)\nd.f = F\nmodel.fit(d)",
    "spawn": "import torch.multiprocessing as m\nm.spawn(print, args=(F,))",
    "lightning": "import lightning as L\nL.Trainer(strategy='ddp_spawn', callbacks=[F]).fit(model)",
    "save": "import torch\ntorch.save({'f': F}, 'x.pt')",
    "pickle": "from pickle import dumps\ndumps(F)",
    "joblib.dump": "import joblib\njoblib.dump(F, 'x')",
    "joblib backend": "from joblib import *\nParallel(2, backend='multiprocessing')(delayed(F)(i) for i in [1])",
    "unknown library": "import stranger\nstranger.run(F, workers=2)",
    "scipy": "from scipy.optimize import differential_evolution\ndifferential_evolution(F, [], workers=2)",
    "scipy with a pool": "import multiprocessing as m, scipy\nscipy.optimize.brute(F, [], workers=m.Pool().map)",
    "scipy's options": "import scipy\nscipy.optimize.minimize(F, 0, options={'workers': 2})",
    "emcee": "import emcee, multiprocessing as m\nemcee.EnsembleSampler(8, 1, F, pool=m.Pool())",
    "deap": "import multiprocessing as m\nfrom deap import algorithms, base\nbox = base.Toolbox()\n"
    "box.register('evaluate', F)\nbox.register('map', m.Pool().map)\nalgorithms.eaSimple([], box)",
    "deap by hand": "import multiprocessing as m, deap\nbox = deap.base.Toolbox()\n"
    "box.register('evaluate', F)\nbox.register('map', m.Pool().map)\nbox.map(box.evaluate, [1])",
    "timm": "import timm\ntimm.data.create_loader([F], 8, 2)",
    "spacy": "import spacy\nnlp = spacy.blank('en')\nnlp.tokenizer = F\nnlp.pipe([], n_process=2)",
    "trl": "import trl\ntrl.DPOTrainer(1, 2, trl.DPOConfig(dataloader_num_workers=2), F).train()",
    "another trainer": "import trl\n"
    "trl.BCOTrainer(args=trl.BCOConfig(dataloader_num_workers=2), data_collator=F).train()",
    "an enqueuer": "import keras\nkeras.utils.OrderedEnqueuer([F], use_multiprocessing=True)",
    "an import by name": "import importlib\nimportlib.import_module('multiprocessing').Pool().map(F, [1])",
    "keras 2": "import keras\nkeras.Model().fit([F], workers=2, use_multiprocessing=True)",
}
KEPT = {
    "scipy alone": "import scipy\nscipy.optimize.differential_evolution(F, [], workers=1)",
    "scipy with map": "import scipy\nscipy.optimize.differential_evolution(F, [], workers=map)",
    "scipy with threads": "import scipy, concurrent.futures as c\n"
    "scipy.optimize.differential_evolution(F, [], workers=c.ThreadPoolExecutor().map)",
    "emcee with dill": "import emcee, multiprocess\nemcee.EnsembleSampler(8, 1, F, pool=multiprocess.Pool())",
    "emcee alone": "import emcee\nemcee.EnsembleSampler(8, 1, F)",
    "deap alone": "import deap\nbox = deap.base.Toolbox()\nbox.register('evaluate', F)\n"
    "box.register('map', map)\ndeap.algorithms.eaSimple([], box)",
    "a trainer that forks": "from transformers import *\nTrainer(data_collator=F, "
    "args=TrainingArguments(dataloader_num_workers=2, dataloader_multiprocessing_context='fork')).train()",
    "no workers": "from torch.utils.data import DataLoader\nDataLoader([F], num_workers=0)",
    "folded count": "from torch.utils.data import DataLoader\nn = 2\nDataLoader([F], num_workers=min(n - 2, 8))",
    "fork": "import multiprocessing as m\nm.set_start_method('fork')\nm.Process(target=F).start()",
    "fork loader": "import torch\ntorch.utils.data.DataLoader([], 1, collate_fn=F, num_workers=2,"
    " multiprocessing_context='fork')",
    "thread workers": "import monai\nmonai.data.ThreadDataLoader([F], num_workers=2, use_thread_workers=True)",
    "monai cache": "import monai\nmonai.data.CacheDataset([1], F, num_workers=4)",
    "trainer default": "from transformers import *\nTrainer(args=TrainingArguments('x'), data_collator=F).train()",
    "trainer metrics": "from transformers import *\n"
    "Trainer(args=TrainingArguments(dataloader_num_workers=2), compute_metrics=F).train()",
    "keras threads": "import keras\nclass D(keras.utils.PyDataset): pass\nd = D(workers=2)\nd.f = F",
    "lightning single": "import lightning as L\nL.Trainer(callbacks=[F]).fit(model)",
    "dill": "from multiprocess import Pool\nPool().map(F, [1])",
    "datasets": "import datasets\ndatasets.load_dataset('x').map(F, num_proc=2)",
    "save with dill": "import dill, torch\ntorch.save(F, 'x.pt', pickle_module=dill)",
    "loky": "from joblib import *\nParallel(2)(delayed(F)(i) for i in [1])",
    "dask": "from dask.distributed import Client\nClient(n_workers=2).submit(F)",
    "gymnasium": "import gymnasium\ngymnasium.vector.AsyncVectorEnv([F])",
}


@pytest.mark.parametrize("code", SENT.values(), ids=SENT)
def test_what_is_sent_is_blamed(code):
    assert_marked(f"F = lambda *given: 0  # lambda\n{code}")


@pytest.mark.parametrize("code", KEPT.values(), ids=KEPT)
def test_what_stays_or_goes_by_value_is_not(code):
    assert_marked(f"F = lambda *given: 0\n{code}")


@pytest.mark.parametrize(
    "code",
    [
        "import datasets\ndatasets.load_dataset('x').map(len, num_proc=1)",
        "import pandas\npandas.DataFrame().parallel_apply(len)",
        "import monai\nmonai.data.CacheDataset([1], runtime_cache='processes')",
    ],
)
def test_workers_that_take_lambdas_still_need_a_guard(code):
    assert [(finding.rule, finding.line) for finding in findings(code)] == [("unguarded-start", 2)]


@pytest.mark.parametrize(
    "made", ["cv2.SIFT.create()", "cv2.dnn.readNet('a')", "h5py.File('a')['x']['y']", "ctypes.CDLL('a').cos"]
)
def test_a_whole_family_of_objects_is_refused(made):
    code = f"import ctypes, cv2, h5py, multiprocessing\nmultiprocessing.Process(target=print, args=[{made}]).start()"
    assert "unpicklable-object" in [finding.rule for finding in findings(code)]


def test_a_count_that_may_be_zero_gives_a_warning():
    code = (
        "import sys, torch\ntorch.utils.data.DataLoader([lambda: 0], num_workers=0 if sys.platform == 'win32' else 2)"
    )
    assert [(finding.rule, finding.severity) for finding in findings(code)] == [("unpicklable-lambda", "warning")]


def test_a_loader_that_is_replaced_before_it_is_used_gives_a_warning():
    code = "from torch.utils.data import *\nloader = DataLoader([lambda: 0], num_workers=2)"
    assert [finding.severity for finding in findings(code)] == ["error"]
    assert [finding.severity for finding in findings(code + "\nloader = DataLoader([1])")] == ["warning"]


STARTS = {
    "pathos": "import pathos\npathos.pools.ProcessPool(2).uimap(abs, [1])",
    "p_tqdm": "import p_tqdm\np_tqdm.p_umap(abs, [1])",
    "gymnasium": "import gymnasium\ngymnasium.vector.AsyncVectorEnv([lambda: 1])",
    "make_vec": "import gymnasium\ngymnasium.make_vec('a', 2, 'async')",
    "stable-baselines3": "from stable_baselines3.common import env_util, vec_env\n"
    "env_util.make_vec_env('a', vec_env_cls=vec_env.SubprocVecEnv)",
    "dask": "from dask.distributed import Client\nClient()",
    "dask's scheduler": "import dask\ndask.delayed(abs)(1).compute(scheduler='processes')",
    "dask's bag": "import dask.bag\ndask.bag.from_sequence([1])",
    "load_dataset": "import datasets\ndatasets.load_dataset('a', num_proc=2)",
    "pymc": "import pymc\npymc.sample()",
    "sentence-transformers": "import sentence_transformers as s\ns.SentenceTransformer('a').start_multi_process_pool()",
    "ultralytics": "import ultralytics\nultralytics.YOLO('a').train(data='b')",
}
STARTS_NONE = {
    "a tree's threads": "import scipy\nscipy.spatial.cKDTree([]).query([], workers=-1)",
    "fft's threads": "import scipy\nscipy.fft.fft([], workers=4)",
    "make_vec": "import gymnasium\ngymnasium.make_vec('a', 2)",
    "stable-baselines3": "from stable_baselines3.common import env_util\nenv_util.make_vec_env('a')",
    "dask's threads": "from dask.distributed import Client\nClient(processes=False)",
    "a remote cluster": "from dask.distributed import Client\nClient('scheduler:8786')",
    "one chain at a time": "import pymc\npymc.sample(cores=1)",
    "spacy": "import spacy\nspacy.blank('en').pipe([], n_process=1)",
}
UNFOLLOWED = {
    "a name that suggests workers": "import stranger\nstranger.ProcessPool().map(lambda x: x, [1])",
    "a pool": "import stranger\nstranger.run(multiprocessing.Pool())",
    "a count": "import stranger\nstranger.Job().run(n_jobs=2)",
    "an import": "import stranger\nmultiprocessing.Pool().map(stranger.work, [1])",
    "a string": "import timeit\npool = multiprocessing.Pool()\ntimeit.timeit('pool.map(abs, [1])', globals=globals())",
}


@pytest.mark.parametrize("code", STARTS.values(), ids=STARTS)
def test_a_library_starts_workers(code):
    assert [(found.rule, found.severity) for found in findings(code, "script")] == [("unguarded-start", "error")]


@pytest.mark.parametrize("code", STARTS_NONE.values(), ids=STARTS_NONE)
def test_a_library_starts_none(code):
    assert findings(code, "script") == []


@pytest.mark.parametrize("code", UNFOLLOWED.values(), ids=UNFOLLOWED)
def test_what_cannot_be_followed_to_workers_is_reported(code):
    guarded = "import multiprocessing\nif __name__ == '__main__':\n    " + code.replace("\n", "\n    ")
    assert [found.rule for found in findings(guarded, "script")] == ["incomplete-analysis"]
