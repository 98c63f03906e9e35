"""The heap, and the edges between abstract values."""

import pytest

from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    MOST_CONSTANTS,
    UNKNOWN,
    Const,
    Instance,
    Module,
    Obj,
    union,
)
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.analysis.values.heap import MOST_VALUES, Heap, value_at
from jupyter_spawnsafe.libraries.schema import OPEN_FILE

A, B, C = (Const("a"),), (Const("b"),), (Const("c"),)


@pytest.fixture
def heap():
    return Heap()


@pytest.fixture
def slots(heap):
    made = Obj(heap.tick()).attrs
    heap.write(made, "x", A)
    return made


def test_a_strong_update_replaces_and_a_weak_one_adds(heap, slots):
    heap.write(slots, "x", B)
    heap.add(slots, "x", C)
    heap.add(slots, "y", C)
    assert slots == {"x": B + C, "y": (ABSENT, *C)}


def test_a_trial_is_taken_back(heap, slots):
    with heap.trial():
        heap.write(slots, "y", B)
        with heap.trial():
            heap.remove(slots, "x")
            assert slots == {"y": B}
        assert slots == {"x": A, "y": B}
    assert slots == {"x": A}


def test_what_a_trial_made_or_wrote_for_good_stays(heap, slots):
    with heap.trial():
        young = Obj(heap.tick())
        heap.write(young.attrs, "x", B)
        heap.write_for_good(slots, "y", C)
    assert young.attrs == {"x": B}
    assert slots == {"x": A, "y": C}


def test_each_arm_starts_from_the_same_state_and_the_results_are_joined(heap, slots):
    def first():
        heap.write_all(slots, {"x": B, "y": B})

    def second():
        before = dict(slots)
        heap.write(slots, "x", C)
        return before

    assert heap.either(first, second) == [None, {"x": A}]
    assert slots == {"x": B + C, "y": (*B, ABSENT)}


def test_code_that_may_not_run_writes_weakly(heap, slots):
    heap.perhaps(lambda: heap.write(slots, "x", B))
    assert slots == {"x": A + B}


def test_a_module_remembers_its_variables(heap):
    variables = Module(heap.tick(), "m").attrs
    times = [heap.tick()]
    for values in (A, B, (ABSENT,)):
        heap.write(variables, "x", values)
        times.append(heap.tick())
    assert [value_at(variables, "x", time) for time in times] == [(), A, B, ()]


def test_widening_summarizes_plain_data_and_nothing_else(heap):
    plain = tuple(Instance(heap.tick(), None, "some.array") for _ in range(MOST_VALUES))
    file = Instance(heap.tick(), None, "builtins.open")
    file.refused = OPEN_FILE
    assert heap.widened(plain) == plain
    kept, summary = heap.widened((*plain, file))
    assert kept is file
    assert summary.targets("summarized") == plain


def test_many_constants_widen_to_anything():
    few = tuple(map(Const, range(MOST_CONSTANTS)))
    assert union(few, few) == few
    assert union(few, A) == UNKNOWN


def test_only_the_heap_writes(slots):
    with pytest.raises(TypeError, match="only the heap"):
        slots["x"] = B
    with pytest.raises(TypeError, match="only the heap"):
        slots.update(x=B)
    assert slots == {"x": A}


def test_edges_come_by_label_in_the_order_asked(heap):
    outer, inner = Instance(heap.tick(), None), Instance(heap.tick(), None)
    heap.write(outer.attrs, "x", A)
    heap.add(outer.items, 0, (inner,))
    heap.write(inner.retained, "", (outer,))
    assert list(outer.edges("item", "capture", "attribute")) == [("item", 0, (inner,)), ("attribute", "x", A)]
    assert outer.targets("item", "retained") == (inner,)
    assert parts_of([inner]) == [inner, outer]
