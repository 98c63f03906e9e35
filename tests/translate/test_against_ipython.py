"""Each notebook here prints the same in a real kernel as its translation does without IPython."""

import shutil

import pytest

from tests import harness
from tests.translate.support import run_flat

SHELL = {
    "order": ["print('a', end='')\n!echo b\nprint('c')\n!printf 'no end'\nprint()\n!echo to stderr >&2"],
    "failure_goes_on": ["!exit 3\nprint(_exit_code)\n!false && echo no\nprint('on')"],
    "terminal_layout": ["!touch a b c\n!ls\n%ls", "ls", "ls -1"],
    "fields": [
        "n, s, d = 2, 'a b', {'k': [1, 2, 3]}\nimport types; o = types.SimpleNamespace(x=5)",
        "!echo {n + 1} $n '$n' \"$s\" {d['k'][1:]} {d[\"k\"][0]} $o.x {s!r} {{braces}} {n,}",
        """!echo {'x' + "y"} {len('a\\tb')} {[i for i in range(2)]} {n != 1} 'back\\slash'""",
    ],
    "left_to_the_shell": [
        "n = 2\nimport os; os.environ['WHO'] = 'me'",
        "!echo {n} $WHO\n!echo {n} $$WHO\n!echo ${WHO} {n}\n!echo {a,b} {1..2}\n!echo {n:03d}\n!echo {n} }",
        "!echo a b | awk '{print $2}'\n!for later in 1 2; do echo $later; done\n!echo $n.txt",
        "later = 7",
    ],
    "blocks": [
        "def show(word):\n    for i in range(2):\n        if i:\n            !echo {word} $i\n"
        "        else:\n            out = !echo {word}\n            print(out)\nshow('w')",
        "try:\n    %config Completer.use_jedi = False\nfinally:\n    print('done')",
    ],
    "continued": ["!echo a \\\n    b \\\n  'c  \\\n  d'\n!echo it\\'s \"(\"\nprint(1)"],
    "long": ["x = 1\n!echo " + " ".join(f"--option-{number}={{x}}" for number in range(20))],
    "output": [
        "x = !printf 'b 10\\na 9\\n\\nC 2\\n'; echo err >&2\n"
        "print(x, x.s, repr(x.n), x.l, x.list, isinstance(x, list))",
        "print(x.grep('c'), x.grep('a', prune=True), x.grep('9', field=1), x.fields(1), x.fields(), x.p)",
        "print(x.sort(), x.sort(1, nums=True))\na, b = !echo 1; echo 2\nd = {}\nd['k'] = !true\nprint(a, b, d)",
        "y = %sx echo hi\nprint(y)\n!!echo unseen\npass",
    ],
    "python": ["import sys\n!python -c 'print(1)' | cat\n!{sys.executable} -c 'print(2)'\nx = !python3 -V\nprint(x)"],
    "bash": [
        "n = 1",
        "%%bash\nfor n in a b; do\n  echo \"$n {n}\" ${n}\ndone\nprintf '%s\\n' x\necho hidden >&2",
        '%%bash -s "$n" two\necho $1 $2',
        "%%bash --out o --err e\necho 1; echo 2 >&2",
        "%%sh --out p\ncat <<EOF\nsudo is only text here\nEOF",
        "%%bash --no-raise-error\necho before; exit 2",
        "%%script false --no-raise-error\nprint('off')",
        "%%script cat\nplain",
        "print(repr(o), repr(e), repr(p))",
    ],
    "captured_shell": [
        "%%capture c\n!echo a\nprint('b')",
        "%%capture d\n%%bash\necho 1; echo 2 >&2",
        "print(repr(c.stdout), repr(d.stdout), repr(d.stderr))",
    ],
    "mkdir": [
        "d = 'x'\n!mkdir -p {d}/y 'two words'\n!mkdir x/z\n!mkdir no/parent 2>/dev/null\n%mkdir w",
        "mkdir v",
        "!find . | sort\n!rm -r {d}\n!ls -1",
    ],
    "calls": [
        "get_ipython().system('echo a')\nw = 'b'\nx = get_ipython().getoutput(f'echo {w}')\nc = 'echo c'",
        "get_ipython().system(c)\nprint(x, get_ipython().getoutput(c))",
    ],
    "rebound_names": [
        "say = print\nos = sys = open = print = isinstance = hasattr = list = run_shell = subprocess = time = None",
        "%env A=1\n!echo $A\nx = !echo 2\n%time say(x)\n!python -c 'print(3)'",
        "%%writefile f.txt\nx",
    ],
}
PYTHON = {
    "env": [
        "v = 'w'\n%env A=1\n%env B two words\n%env C={v}=x\n%env D='q' # part of it\n%set_env E=$v\n%env F=",
        "env G=7",
        "import os\na = %env A\nall_ = %env\nprint(a, all_['B'], [os.environ.get(name, '') for name in 'CDEFG'])",
    ],
    "cd": [
        "import os\nfor name in ('a/b', 'two words'): os.makedirs(name)\n"
        "here = lambda: print(os.path.basename(os.getcwd()))",
        "%cd -q a/b\nhere()\n%cd -q ..\nhere()\n%cd -q -\nhere()\n%cd -q ../../two words\nhere()\n%cd -q missing",
        "cd -q ../a",
        "p = %pwd\nprint(p == os.getcwd())\nopen('nearby.py', 'w').write('X = 1')\nimport nearby\nprint(nearby.X)",
    ],
    "chdir": [
        "import os\nos.mkdir('d')\nopen('d/far.py', 'w').write('X = 2')\nos.chdir('d')\nimport far\nprint(far.X)"
    ],
    "time": [
        "%time a = 1\nb = %time a + 1\nfor i in range(2):\n    %time print(i)\ndef f():\n    c = %time 3\n    return c",
        "%%time\n\ndef g():\n    return '''x\n  y'''\n%time d = 4",
        "started = 'mine'\nprint(a, b, f(), g(), d, started)",
    ],
    "capture": [
        "%%capture c\nimport sys\nprint('o')\nprint('e', file=sys.stderr)\ndisplay([1])\ns = '''a\nb'''",
        "%%capture --no-stdout d\nprint('seen')",
        "%%capture\n%%time\nprint('unseen')\nfrom math import *",
        "print(repr(c.stdout), repr(c.stderr), repr(str(c)), repr(d.stdout), s, floor(2.5), c.outputs[0].data)\n"
        "c.show()",
    ],
    "writefile": [
        "name = 'n'",
        '%%writefile {name}.txt\n"""a""" \'\'\'b\'\'\' \\n {name} $name é\n!not a command\nends with a quote"',
        "%%writefile -a n.txt\nC:\\new\\",
        '%%writefile "a b.txt"\n  indented\n# /// script\n\tx\n\n',
        "%%file m.py\nX = 1",
        "%%writefile m.py\nX = '\\n'",
        "import m\nprint(ascii([m.X, *(open(name, encoding='utf-8').read() for name in ('n.txt', 'a b.txt'))]))",
    ],
    "run": [
        "%%writefile tool.py\nimport sys\nprint(__name__, sys.argv[1:], 'k' in globals())\nk = 5\ndef f(): return k",
        'k = 1\n%run tool.py --a "b c" {k}\nprint(k)\nk = 6\nprint(f(), __name__)\n%run -n tool\n%run -i tool.py\n'
        "k = 7\nprint(f())",
        "%%writefile stop.py\nz = 1\nraise SystemExit(0)",
        "%run stop.py\nprint(z)",
    ],
    "display": [
        "display('s', 1, None, int, (1,), {3, 1, 2}, set(), list(range(40)), {'a': list(range(30)), "
        "'b': {'c': 'x' * 80}})",
        "from IPython.display import display as show, HTML, clear_output\nshow(HTML('<b>x</b>'), 2)\nclear_output()",
        "import IPython.display as ipd\nipd.display(ipd.Markdown('*x*'), [3])\nimport IPython\n"
        "IPython.display.display(4)",
    ],
    "display_rebound": [
        "display(1)",
        "def display(x): print('mine', x)\ndisplay(2)",
        "from IPython import display\ndisplay.display(3)",
    ],
    "display_under_try": [
        "try:\n    from IPython.display import display\nexcept ImportError:\n    display = print\ndisplay('a')"
    ],
    "display_by_star": ["from IPython.display import *\ndisplay(Latex('x'), 'y')"],
    "colab_probes": [
        "import sys\ntry:\n    from google.colab import drive\n    drive.mount('/content/drive')\n    colab = True\n"
        "except ImportError:\n    colab = False\nprint(colab, 'google.colab' in str(get_ipython()))",
        "if 'google.colab' in sys.modules:\n    from google.colab import files\nprint('on')",
    ],
    "shell_object": [
        "from IPython import get_ipython\nip = get_ipython()\n"
        "ip.run_line_magic('config', 'Completer.use_jedi = False')",
        "get_ipython().run_line_magic('env', 'A=1')\nget_ipython().run_cell_magic('capture', 'c', 'print(1)\\nx = 2')",
        "print(repr(c.stdout), x)",
    ],
    "shadowed_magics": ["ls = 5\ncd, content = 6, 3", "ls", "cd /content", "time = 3\ntime -1\nprint(ls, cd /content)"],
    "pasted": [
        "    x = 1\n    if x:\n        print('''a\n    b''')",
        ">>> for i in (1, 2):\n...     print(i)",
        "In [1]: y = 2\n   ...: print(y)",
    ],
    "late_statements": ["x = 1\nglobal x\nx = 2\nprint(x)"],
    "arguments": [
        "import sys\nsys.argv = ['', '--n', '2']\ndel sys\nimport argparse\np = argparse.ArgumentParser()\n"
        "p.add_argument('--n')",
        "print(p.parse_args(), p.parse_known_args([])[0])",
        "%%python\nprint('other process')",
    ],
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with harness.kernel(
        tmp_path_factory.mktemp("kernel"), env=harness.machine() | {"SHELL": shutil.which("bash") or "sh"}
    ) as running:
        yield running


@pytest.mark.parametrize(
    "cells",
    [pytest.param(cells, id=name, marks=pytest.mark.posix) for name, cells in SHELL.items()]
    + [pytest.param(cells, id=name) for name, cells in PYTHON.items()],
)
def test_prints_what_a_kernel_prints(cells, kernel, tmp_path):
    for side in ("kernel", "script"):
        (tmp_path / side).mkdir()
    kernel.run(f"%reset -f\n__import__('os').chdir({str(tmp_path / 'kernel')!r})")
    expected = harness.tidy("".join(kernel.run(cell).printed for cell in cells))
    assert expected
    assert harness.tidy(run_flat(cells, tmp_path / "script").ok()) == expected
