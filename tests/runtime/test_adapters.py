"""Adapters load with their libraries, and nothing that they cannot do passes in silence."""

import shutil
import sys
from pathlib import Path

import pytest

import jupyter_spawnsafe
from tests import harness
from tests.runtime import programs
from tests.runtime.programs import printed, run


def test_an_adapter_is_loaded_only_with_its_library(tmp_path):
    program = """
        def loaded(): return sorted(name.split(".")[-1] for name in sys.modules if ".runtime.adapters." in name)
        print(ask(loaded), loaded())
        import numpy
        table = numpy.arange(3)
        print(give(loaded), give(lambda: table.size and loaded()), loaded())
    """
    assert printed(tmp_path, program) == ["[] []", "[] ['numpy'] ['numpy']"]


def test_a_new_adapter_is_one_file(tmp_path):
    package = shutil.copytree(Path(jupyter_spawnsafe.__file__).parent, tmp_path / "jupyter_spawnsafe")
    (package / "runtime/adapters/dimmer.py").write_text(
        "from jupyter_spawnsafe.runtime.library_state.call_settings import value_setting\n"
        "from jupyter_spawnsafe.runtime.process import tables\n"
        "tables.settings.append(value_setting('dimmer', 'get_level', 'set_level'))\n"
    )
    library = tmp_path / "site-packages/dimmer.py"
    library.parent.mkdir()
    library.write_text("_level = [0]\ndef get_level(): return _level[0]\ndef set_level(n): _level[0] = n\n")
    program = """
        sys.path.append(os.path.abspath("site-packages"))
        import dimmer
        dimmer.set_level(7)
        print(give(dimmer.get_level))
    """
    script = programs.write(tmp_path, program)
    assert harness.run([sys.executable, script.name], tmp_path, harness.machine()).ok().strip() == "7"


def test_a_moved_private_name_of_pandas_draws_a_warning(tmp_path):
    program = """
        import pandas
        pandas.set_option("display.max_rows", 7)
        print(give(lambda: pandas.get_option("display.max_rows")))
        print("moved", file=sys.stderr)
        del pandas._config.config
        print(give(int, "1"))
    """
    result = run(tmp_path, program)
    assert result.ok().split() == ["7", "1"]
    before, after = result.err.split("moved", 1)
    assert before == ""
    assert "SpawnSafeWarning: workers will not see pandas' options" in after


def test_a_moved_name_that_is_hooked_draws_a_warning_and_all_else_works(tmp_path):
    program = """
        import joblib.numpy_pickle, jupyter_spawnsafe
        del joblib.numpy_pickle.NumpyPickler
        jupyter_spawnsafe.enable(saves=True)
        print(ask(lambda: 1))
    """
    result = run(tmp_path, program, enable=None)
    assert result.ok().strip() == "1"
    assert "joblib.numpy_pickle has no NumpyPickler, so the reducers cannot let joblib.dump" in result.err


def test_a_file_of_the_users_with_a_librarys_name_draws_no_warning(tmp_path):
    program = """
        write("cv2.py", "answer = 42")
        import cv2
        print(give(lambda: cv2.answer))
    """
    result = run(tmp_path, program)
    assert (result.ok().strip(), result.err) == ("42", "")


@pytest.mark.torch
def test_what_waits_for_cuda_to_start_arrives_and_does_not_start_it(tmp_path):
    program = """
        import torch
        torch.cuda.set_rng_state(torch.arange(3, dtype=torch.uint8), 1)
        torch.manual_seed(5)
        torch.cuda.manual_seed(6)
        torch.set_default_device("cuda")
        def waiting():
            calls = [torch.cuda._queued_calls[-1], *torch.cuda._lazy_seed_tracker.get_calls()]
            return [cell.cell_contents for call, _ in calls for cell in call.__closure__]
        def device(): return torch.utils._device.CURRENT_DEVICE
        print(ask(lambda: repr([each.tolist() if torch.is_tensor(each) else each for each in waiting()])))
        print(ask(device), torch.cuda.is_initialized())
        with torch.device("meta"):
            print(ask(lambda: torch.empty(0).device))
    """
    result = run(tmp_path, program)
    assert result.ok().splitlines() == ["[device(type='cuda', index=1), [0, 1, 2], 5, 6]", "cuda False", "meta"]
    assert "SpawnSafeWarning" not in result.err


@pytest.mark.torch
def test_torch_has_every_private_name(tmp_path):
    program = """
        import torch
        from jupyter_spawnsafe.runtime import switch
        from jupyter_spawnsafe.runtime.process import tables
        torch.set_printoptions(precision=2)
        third = torch.ones(1) / 3
        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 1
            def __getitem__(self, index): return str(third)
        print(*torch.utils.data.DataLoader(Rows(), None, num_workers=2), "and 1 more" in switch.status())
        print(tables.workers_without_tasks <= sys.modules.keys(), tables.child_tables[0] in vars(torch.nn.ReLU()))
    """
    result = run(tmp_path, program)
    assert result.ok().splitlines() == ["tensor([0.33]) True", "True True"]
    assert "SpawnSafeWarning" not in result.err
