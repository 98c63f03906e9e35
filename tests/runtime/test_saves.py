"""`torch.save` of what has no name, with and without `saves`."""

import sys

import pytest

from tests import harness
from tests.runtime.programs import printed, run

ZOO = """
    import io, torch
    from torch import save
    write("zoo/__init__.py", "")
    write("zoo/nets.py", '''
    from torch import nn
    class Apply(nn.Module):
        def __init__(self, op): super().__init__(); self.op = op
        def forward(self, x): return self.op(x)
    net = nn.Sequential(nn.ReLU(), Apply(lambda x: x * 2))
    ''')
    from zoo.nets import net
    state = {"model": net}

    def saved(obj, **options):
        save(obj, buffer := io.BytesIO(), **options)
        return buffer.getvalue()
"""


@pytest.mark.torch
def test_the_error_names_the_package_the_path_and_the_cures(tmp_path):
    program = """
    def local():
        class Net(torch.nn.Module): ...
        return Net()
    print(failure(saved, state))
    print(failure(saved, [local()]))
    import pickle
    plain = {"layer": torch.nn.Linear(1, 1), "method": net[0].forward}
    with_us = saved(plain), pickle.dumps(plain)
    jupyter_spawnsafe.enable(saves=True)
    with_saves = saved(plain)
    jupyter_spawnsafe.disable()
    print(with_us == (saved(plain), pickle.dumps(plain)), with_saves == with_us[0])
    """
    found, advice, local, _, same = printed(tmp_path, ZOO + program)
    assert "state['model'][1].op, a lambda that belongs to the package zoo (in zoo.nets)" in found
    assert "state_dict()" in advice
    assert "--saves" in advice
    assert "obj[0], the class local.<locals>.Net of the notebook" in local
    assert same == "True True"


@pytest.mark.torch
def test_with_saves_the_file_loads_without_us(tmp_path):
    program = """
    save(state, "new.pt")
    save(state, "old.pt", _use_new_zipfile_serialization=False)
    """
    result = run(tmp_path, ZOO + program, enable="saves=True")
    assert "only Python {}.{} with cloudpickle can load it".format(*sys.version_info) in result.err
    load = (
        "for name in ('new.pt', 'old.pt'): print(torch.load(name, weights_only=False)['model'](torch.ones(1)).item())"
    )
    machine = harness.machine(hidden=["jupyter_spawnsafe"])
    assert harness.run([sys.executable, "-c", f"import torch\n{load}"], tmp_path, machine).ok() == "2.0\n2.0\n"


def test_saves_covers_pickle_dump_and_changes_no_other_byte(tmp_path):
    program = """
        import io, pickle
        def dumped(obj):
            pickle.dump(obj, buffer := io.BytesIO())
            return buffer.getvalue()
        def make(n):
            class Local:
                def get(self): return n
            return Local()
        plain = [ask, type(None), int, {"a": os.path.join}]
        print(pickle.loads(dumped([lambda: 1]))[0](), pickle.loads(dumped(make(2))).get())
        print(dumped(plain) == pickle.dumps(plain))
    """
    assert printed(tmp_path, program, enable="saves=True") == ["1 2", "True"]
