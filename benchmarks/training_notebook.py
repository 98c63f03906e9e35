"""Measures the comparison of packages, and prints the number: training_notebook.py KERNEL WAY.

It stands apart from workloads.py, whose rivals' packages would be compared too.
"""

import importlib
import sys
import time

import jupyter_spawnsafe


def cpu_time():
    """That of this process and its children, ended or not."""
    psutil = importlib.import_module("psutil")  # A statement would make it one of the packages that are compared.
    processes = [psutil.Process(), *psutil.Process().children()]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def comparison(kernel, way):
    """The share of a DataLoader's start that goes into comparing packages.

    `way` is "first" or "later" for the wait at such a start, or "cpu" for the CPU time of the first.
    """
    import pandas
    import torch
    import tqdm.auto
    import transformers
    from torch.utils.data import DataLoader, TensorDataset

    from jupyter_spawnsafe.runtime.library_state import collect

    clock = cpu_time if way == "cpu" else time.perf_counter
    if kernel == "lightning":
        import lightning

        lightning.seed_everything(0, verbose=False)
        lightning.Trainer(accelerator="cpu", barebones=True)
    transformers.set_seed(0)
    transformers.BertModel(transformers.BertConfig(num_hidden_layers=1))
    frame = pandas.DataFrame({"x": list(tqdm.auto.tqdm(range(64), disable=True))})
    dataset = TensorDataset(torch.tensor(frame.to_numpy()))
    loader = DataLoader(dataset, 8, num_workers=2, multiprocessing_context="spawn")
    compare, spent = collect.PackageState, []

    def timed_comparison(*args):
        start = clock()
        state = compare(*args)
        spent.append(clock() - start)
        return state

    collect.PackageState = timed_comparison
    if way == "later":
        list(loader)
        spent.clear()
    start = clock()
    batches = iter(loader)
    next(batches)
    return sum(spent) / (clock() - start - sum(spent))


if __name__ == "__main__":
    jupyter_spawnsafe.enable(preload=False)
    print(comparison(*sys.argv[1:]))
