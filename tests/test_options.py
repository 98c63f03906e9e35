"""The one parser of `%spawnsafe on`."""

import inspect

import pytest

import jupyter_spawnsafe
from jupyter_spawnsafe.options import OptionsError, ReducerOptions


@pytest.mark.parametrize(
    "words",
    [
        ["--exclude", "token", "big"],
        ["--exclude", "token,big"],
        ["--exclude", "token,", "big"],
        ["--exclude", "token, big"],
        ["--exclude=token,big"],
        ["--exclude", "token", "--exclude", "big"],
    ],
)
def test_names_are_separated_by_commas_or_spaces(words):
    assert ReducerOptions.parse([*words, "--saves"]) == ReducerOptions(saves=True, exclude=("token", "big"))


@pytest.mark.parametrize("words", [["--help"], ["--save"], ["token"], ["--exclude"], ["--exclude", "a-b"]])
def test_words_that_do_not_turn_the_reducers_on_are_refused(words):
    with pytest.raises(OptionsError):
        ReducerOptions.parse(words)


def test_the_options_are_the_parameters_of_enable():
    parameters = inspect.signature(jupyter_spawnsafe.enable).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert defaults == ReducerOptions()._asdict() | {"notebook": False}  # Only the exporter passes that.
    assert ReducerOptions().keywords() == {}
    assert ReducerOptions.parse(["--preload"]).keywords() == {"preload": True}
    assert ReducerOptions.parse(["--no-preload"]).keywords() == {"preload": False}
