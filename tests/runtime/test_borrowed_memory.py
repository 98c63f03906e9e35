"""Arrays and tensors over memory that is not their own keep what they had under fork."""

import pytest

from tests.runtime.programs import printed


@pytest.mark.parametrize(
    "memory", ['np.frombuffer(mp.RawArray("d", 4))', 'np.memmap("a.bin", "f8", "w+", shape=4)'], ids=["heap", "file"]
)
def test_a_sliding_window_stays_shared(tmp_path, memory):
    program = f"""
        import numpy as np
        window = np.lib.stride_tricks.sliding_window_view({memory}, 2, writeable=True)
        def fill(): window[0, 1] = 7
        give(fill)
        print(window[1].tolist())
    """
    assert printed(tmp_path, program) == ["[7.0, 0.0]"]


def test_a_slice_of_a_memmap_can_be_flushed(tmp_path):
    program = """
        import numpy as np
        table = np.memmap("a.bin", "f8", "w+", shape=4)
        def flush(): return type(table[1:3]).__name__, table[1:3].flush()
        print(ask(flush))
    """
    assert printed(tmp_path, program) == ["('memmap', None)"]


@pytest.mark.torch
def test_a_datasets_shared_cache_and_a_weights_hook(tmp_path):
    program = """
        import numpy as np, torch
        class Cache:
            def __init__(self): self.rows = torch.from_numpy(np.ctypeslib.as_array(mp.Array("f", 2).get_obj()))
        cache, weight = Cache(), torch.nn.Parameter(torch.ones(2))
        weight.register_hook(lambda gradient: gradient * 3)
        def work():
            weight.sum().backward()
            cache.rows.copy_(weight.grad)
        give(work)
        print(cache.rows.tolist())
    """
    assert printed(tmp_path, program) == ["[3.0, 3.0]"]
