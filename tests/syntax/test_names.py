"""Names for generated code, by the rules that the translator and the exporter share."""

from jupyter_spawnsafe.syntax.names import Names


class Table(Names):
    """The user's code binds `os` and `print`. The snippet `outer` uses `inner`, which uses both of those."""

    ALIASES = ("{}_", "std_{}")

    def __init__(self, *used):
        super().__init__()
        self.used = {"os", "print", *used}
        self.defined = []

    def _is_used(self, name):
        return name in self.used

    def _is_hidden(self, name, meaning, part):
        return name in self.used

    def _define_snippet(self, snippet, name):
        uses = {
            "outer": [("outer", "snippet"), ("inner", "snippet")],
            "inner": [("os", "module"), ("print", "builtin")],
        }
        spelled = [self._spell(*use) for use in uses[snippet]]
        self.defined.append((name, spelled))


def test_a_fresh_name_is_handed_out_once():
    names = Table("a")
    assert [names.unused("a"), names.unused("a")] == ["a_2", "a_2"]
    assert [names.fresh("a", "class", "__b", "c") for _ in range(3)] == ["c", "a_2", "a_3"]


def test_an_import_gets_another_name_only_where_its_own_is_taken():
    names = Table("os_")
    names.fresh("partial")
    for _ in range(2):
        spelled = [names.imported("sys"), names.imported("os"), names.imported("functools", "partial")]
        assert spelled == ["sys", "std_os", "partial_"]
    assert names.imports == ("from functools import partial as partial_", "import os as std_os", "import sys")
    assert names.fresh("sys") == "sys_2"


def test_a_snippet_is_defined_once_and_after_what_it_uses():
    names = Table("outer")
    assert names.snippet("outer") == names.snippet("outer") == "outer_2"
    assert names.defined == [("inner", ["os_", "builtins.print"]), ("outer_2", ["outer_2", "inner"])]
