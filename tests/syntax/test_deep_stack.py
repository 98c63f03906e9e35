"""Each trick of `deep_stack` against the running Python."""

import _thread
import ast
import contextvars
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.parse import parse


def test_a_walk_of_the_deepest_tree_fits_and_the_limits_come_back():
    def depth(node, frames=8):
        if frames:
            return depth(node, frames - 1)
        return 1 + max([depth(child) for child in ast.iter_child_nodes(node)], default=0)

    before = sys.getrecursionlimit(), threading.stack_size(), threading.active_count()
    tree = deep_stack(parse)("1" + "+1" * 2400)
    assert deep_stack(deep_stack(depth))(tree) == 2403
    with pytest.raises(ZeroDivisionError):
        deep_stack(lambda: 1 / 0)()
    assert (sys.getrecursionlimit(), threading.stack_size(), threading.active_count()) == before


def test_ctrl_c_stops_the_work():
    stopped = threading.Event()

    @deep_stack
    def work():
        try:
            _thread.interrupt_main()
            while True:
                time.sleep(0.01)
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        work()
    assert stopped.wait(60)


def test_endless_recursion_through_c_code_meets_the_limit_before_the_end_of_the_stack():
    def descend(depth):
        return list(map(descend, [depth + 1]))

    with pytest.raises(RecursionError):
        deep_stack(descend)(0)


def test_the_limit_stays_raised_until_the_last_of_two_calls_ends():
    usual = sys.getrecursionlimit()
    started, may_end = threading.Event(), threading.Event()

    @deep_stack
    def slow():
        started.set()
        may_end.wait(60)
        return sys.getrecursionlimit()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(slow)
        assert started.wait(60)
        raised = deep_stack(sys.getrecursionlimit)()
        may_end.set()
        assert future.result() == raised > usual
    assert sys.getrecursionlimit() == usual


def test_the_work_sees_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set("caller")
    assert deep_stack(variable.get)() == "caller"
