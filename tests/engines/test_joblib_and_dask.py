"""Engines that bring their own cloudpickle give the same results with the reducers on as off."""

import pytest

from tests import harness

DEFINITIONS = """
import os
from dataclasses import dataclass
import numpy as np

table = np.arange(300_000.0)
parent = os.getpid()

@dataclass
class Row:
    index: int
    value: float

class Missing(Exception):
    pass

def look_up(index, weight=1):
    assert os.getpid() != parent
    if index < 0:
        raise Missing(index)
    return Row(index, float(table[index]) * weight)
"""

JOBLIB = """
from joblib import Parallel, delayed
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

rows = Parallel(n_jobs=2)(delayed(lambda i: look_up(i, 2))(i) for i in range(3))
print(rows, all(isinstance(row, Row) for row in rows))
print(Parallel(n_jobs=2)(delayed(lambda big: float(big[-1]))(table) for _ in range(2)))
try:
    Parallel(n_jobs=2)(delayed(look_up)(i) for i in (1, -1))
except Missing as error:
    print("missing", error)
x = table[:30, None]
model = make_pipeline(FunctionTransformer(lambda x: x**2), Ridge())
print(cross_val_score(model, x, x.ravel() ** 2, cv=3, n_jobs=2).round(3))
"""

DASK = """
import dask.bag
from dask.distributed import Client, LocalCluster

local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
    rows = client.gather(client.map(lambda i: look_up(i, 2), range(3)))
    print(rows, all(isinstance(row, Row) for row in rows))
    print(client.submit(lambda big: float(big[-1]), client.scatter(table)).result())
    try:
        client.submit(look_up, -1).result()
    except Missing as error:
        print("missing", error)
numbers = dask.bag.from_sequence(range(4), npartitions=2)
print(numbers.map(lambda i: look_up(i).value).sum().compute(scheduler="processes", num_workers=2))
"""

ROWS = "[Row(index=0, value=0.0), Row(index=1, value=2.0), Row(index=2, value=4.0)] True\n"
ENGINES = {
    "joblib": (JOBLIB, f"{ROWS}[299999.0, 299999.0]\nmissing -1\n[1. 1. 1.]\n"),
    "dask": (DASK, f"{ROWS}299999.0\nmissing -1\n6.0\n"),
}


@pytest.mark.parametrize("reducers", ["off", "on"])
@pytest.mark.parametrize("engine", ENGINES)
def test_the_results_are_the_same(tmp_path, engine, reducers):
    cell, expected = ENGINES[engine]
    with harness.kernel(tmp_path) as kernel:
        kernel.run(f"%load_ext jupyter_spawnsafe\n%spawnsafe {reducers}")
        kernel.run(DEFINITIONS)
        assert kernel.run(cell).printed == expected
