import json
from dataclasses import fields, replace
from html.parser import HTMLParser

from jupyter_spawnsafe import Finding, Report
from jupyter_spawnsafe.checker.render import render_github, render_json, render_text
from jupyter_spawnsafe.checker.render_html import render_html

FINDING = Finding(
    "unpicklable-lambda",
    "error",
    "train.ipynb",
    4,
    7,
    16,
    "this lambda is sent to DataLoader workers",
    "make it a top-level function",
    route="DataLoader(dataset) -> train_set.loader  (cell 6, line 2)",
    snippet="        loader=lambda path: Image.open(path),",
    end_column=45,
)


def test_text():
    assert render_text([FINDING]).split("\n") == [
        "train.ipynb:cell 4:7:16: unpicklable-lambda: this lambda is sent to DataLoader workers",
        "  |",
        "7 |         loader=lambda path: Image.open(path),",
        "  |                ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^",
        "  = path: DataLoader(dataset) -> train_set.loader  (cell 6, line 2)",
        "  = breaks: in a kernel and as a script",
        "  = help: make it a top-level function",
    ]
    assert "\x1b[1;31m" in render_text([FINDING], colour=True)


def test_carets_stand_under_the_culprit_after_tabs_wide_characters_and_on_long_lines():
    def marked(before):
        finding = replace(FINDING, snippet=f"{before}f(x)", column=len(before) + 1, end_column=len(before) + 5)
        return render_text([finding]).split("\n")[2:4]

    assert marked("\t名 = ") == ["7 |     名 = f(x)", "  |          ^^^^"]
    line, carets = marked("a" * 5000)
    assert len(line) < 100 and line.index("f(x)") == carets.index("^^^^")


def test_the_users_text_stays_text():
    markup = "<script>alert(1)</script>`<img src=x>`\x1b[2J\n::error::\ud800"
    texts = {field.name: markup for field in fields(Finding) if field.type == "str"}
    finding = replace(FINDING, **texts | {"rule": "r"})
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(render_html([finding], markup) + Report((finding,), markup)._repr_html_())
    assert tags == {"div", "b", "span", "pre", "code"}
    assert b"\x1b" not in render_text([finding]).encode()
    assert "\n" not in render_github([finding])
    assert json.loads(render_json([finding]))["findings"][0]["snippet"] == markup


def test_github_gives_a_line_only_where_it_is_one_of_the_file():
    assert render_github([FINDING]).startswith("::error title=unpicklable-lambda,file=train.ipynb::train.ipynb:cell 4")
    in_script = replace(FINDING, path="a,b.py", cell=None, severity="warning")
    assert render_github([in_script]).startswith("::warning title=unpicklable-lambda,file=a%2Cb.py,line=7,col=16,")
