"""The private names that the live checks read are where they expect them."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.managers import BaseManager

import pytest

from jupyter_spawnsafe.checker.live import discover, internals
from jupyter_spawnsafe.checker.live.history import frames_of
from jupyter_spawnsafe.libraries import loaded_classes, submodules_attribute
from jupyter_spawnsafe.libraries.multiprocessing import MANAGER, PROCESS

SPAWN = multiprocessing.get_context("spawn")
CULPRIT = [lambda: None]


def sent_when(action):
    with pytest.raises(Exception, match=r"(?i)pickle|local object") as caught:
        action()
    return {crossing.entry: crossing.value for crossing in discover.on_stack(frames_of(caught.value), {})}


def test_a_process():
    process = SPAWN.Process(target=print, args=CULPRIT, kwargs={"end": ""})
    assert sent_when(process.start) == {
        "Process(target)": print,
        "Process(args)": tuple(CULPRIT),
        "Process(kwargs)": {"end": ""},
        "Process": process,
    }
    assert not PROCESS.live.has_started(process)
    process = SPAWN.Process()
    process.start()
    process.join()
    assert PROCESS.live.has_started(process)
    process.close()
    assert PROCESS.live.has_started(process)


def test_pools():
    assert sent_when(lambda: SPAWN.Pool(1, print, CULPRIT)) == {"Pool(initializer)": print, "Pool(initargs)": CULPRIT}
    with ProcessPoolExecutor(1, SPAWN, print, CULPRIT) as executor:
        assert internals.own_start_method(executor) == "spawn"
        assert sent_when(lambda: executor.submit(int))["ProcessPoolExecutor(initargs)"] is CULPRIT


def test_a_manager():
    class Manager(BaseManager):
        pass

    Manager.register("thing", CULPRIT[0])
    manager = Manager(ctx=SPAWN)
    assert not MANAGER.live.has_workers(manager)
    assert CULPRIT[0] in sent_when(manager.start)["Manager(register)"]["thing"]
    assert MANAGER.live.has_workers(manager)


def test_messages():
    assert sent_when(lambda: SPAWN.SimpleQueue().put(CULPRIT)) == {"": CULPRIT}
    assert sent_when(lambda: SPAWN.Pipe()[0].send(CULPRIT)) == {"": CULPRIT}


def test_joblib(tmp_path):
    joblib = pytest.importorskip("joblib")
    assert sent_when(lambda: joblib.dump(CULPRIT, tmp_path / "a")) == {"joblib.dump(obj)": CULPRIT}


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:Got pickle error")
def test_torch(tmp_path):
    import torch

    assert sent_when(lambda: torch.save(CULPRIT, tmp_path / "a")) == {"torch.save(obj)": CULPRIT}
    loader = torch.utils.data.DataLoader(CULPRIT, num_workers=1, multiprocessing_context=SPAWN)
    assert sent_when(lambda: iter(loader))["DataLoader(dataset)"] is CULPRIT
    assert internals.own_start_method(loader) == "spawn"
    assert torch.Tensor in internals.stock_reducers()
    layers = torch.nn.Sequential(torch.nn.ReLU())
    assert isinstance(layers, loaded_classes("module list"))
    assert vars(layers)[submodules_attribute(type(layers))] == {"0": layers[0]}


@pytest.mark.torch
def test_fastai(monkeypatch):
    load = pytest.importorskip("fastai.data.load")

    loader = load.DataLoader(CULPRIT, bs=1, num_workers=1)
    monkeypatch.setattr(type(loader.fake_l), "multiprocessing_context", SPAWN)
    assert sent_when(lambda: next(iter(loader))) == {"DataLoader": loader}
