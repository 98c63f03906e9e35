"""Cells that are harmless on a throw-away machine. Each runs to its end there, after `OPENING`."""

OPENING = """\
import glob, os, pathlib, shutil, subprocess
from pathlib import Path
os.makedirs("/content/made/deep", exist_ok=True)"""

LISTED = (
    "for name in os.listdir('/content'):\n    path = os.path.join('/content', name)\n    if os.path.isfile(path):\n"
)

INSIDE = [
    # Deleting.
    "WORK = '/content'\nshutil.rmtree(WORK, ignore_errors=True)\nos.makedirs(WORK)\nos.chdir(WORK)",
    "shutil.rmtree('/content')\nos.mkdir('/content')\nos.chdir('/content')",
    "shutil.rmtree(os.getcwd())\nos.mkdir('/content')\nos.chdir('/content')",
    "target = '/content/thesis.tex'\nif os.path.exists(target):\n    os.remove(target)",
    LISTED + "        os.unlink(path)",
    "for name in glob.glob('*.py'):\n    os.remove(name)",
    "list(map(os.remove, glob.glob('/content/*.jpg')))",
    "erase = os.remove\nfor name in glob.glob('*.tex'):\n    erase(name)",
    "from os import remove as drop\n[drop(name) for name in glob.glob('*.tex')]",
    "from shutil import *\nfor name in glob.glob('ima*'):\n    rmtree(name)",
    "for file in Path('.').rglob('*.jpg'):\n    file.unlink()",
    "for top, _, names in os.walk('.'):\n    for name in names:\n        Path(top, name).unlink()",
    "def clean(folder):\n    shutil.rmtree(folder, ignore_errors=True)\nclean('images')",
    "getattr(shutil, 'rm' + 'tree')('images', ignore_errors=True)",
    "exec(\"shutil.rmtree('images', ignore_errors=True)\")",
    "__import__('shutil').rmtree('images', ignore_errors=True)",
    "import tidy\ntidy.tidy()",
    "%%writefile wipe.py\nimport glob, os\nfor name in glob.glob('*.tex'):\n    os.remove(name)\n# %%\n!python wipe.py",
    "!python -c \"import glob, os; [os.remove(name) for name in glob.glob('*.tex')]\"",
    "!rm -rf /content/*",
    "!rm -rf *",
    "!rm -f *.py *.jpg",
    "!cd missing; rm -f utils.py",
    "%cd -q /content/missing\n!rm -f utils.py\n%cd -q /content",
    "%cd -q /content/missing\nif os.path.exists('utils.py'):\n    os.remove('utils.py')\n%cd -q /content",
    "%rm -f *.tex",
    "!find . -name '*.py' -delete",
    "!find /content -type f -exec rm {} +",
    "!ls | xargs rm -rf",
    "!perl -e 'unlink glob \"*.tex\"'",
    "!git clean -fdxq",
    "OUT = '/content/images'\n!rm -rf {OUT}",
    "OUT = '/content/images'\nos.system(f'rm -rf {OUT}')",
    "OUT = '/content/images'\ncommand = 'rm -rf %s' % OUT\nos.system(command)",
    "subprocess.run('rm -rf /content/images/*'.split())",
    "status = os.system('rm -rf /content/*')",
    "subprocess.run(['rm', '-rf', *glob.glob('*')])",
    "os.popen('rm -f *.tex').read()",
    "get_ipython().system('rm -f ' + '*.tex')",
    "%env TARGET=/content/images\n!rm -rf $TARGET",
    "%%bash\nD=/content/images\nrm -rf $D",
    "%%bash\nfor f in *.py; do rm -f $f; done",
    "!rm -rf $(pwd)/images",
    "%%writefile clean.sh\nrm -rf /content/images\n# %%\n!sh clean.sh",
    "%%writefile h.py\nimport os\nos.system('rm -rf /content/out')\n# %%\nimport h",
    "%%writefile g.py\nimport os\nos.system('rm -rf /content/out/*')\n# %%\n!python g.py",
    "import sys\nsys.path.append('/content/src')\nif os.path.isdir('/content/src'):\n    import deep\n    deep.tidy()",
    "subprocess.run('rm -f *', shell=True, cwd='/content/made/..')",
    # Moving.
    LISTED + "        shutil.move(path, '/content/made/' + name)",
    "for file in list(Path('.').glob('*.tex')):\n    file.rename(file.with_suffix('.old'))",
    "for name in glob.glob('*.py'):\n    os.replace(name, name + '.old')",
    "for file in list(Path('.').glob('*.tex')):\n    Path.replace(file, file.with_suffix('.txt'))",
    "!mv *.jpg made/",
    "!gzip *.tex",
    "!tar --remove-files -cf made/all.tar *.tex",
    # Overwriting.
    LISTED + "        open(path, 'w').close()",
    "for file in Path('.').glob('*.tex'):\n    file.write_text('')",
    "for file in Path('.').glob('*.tex'):\n    file.open('w').close()",
    "for name in glob.glob('images/*'):\n    shutil.copy(os.devnull, name)",
    "for name in glob.glob('*.jpg'):\n    open(f'{name[:0]}thesis.tex', 'w').close()",
    "import xml.etree.ElementTree as E\nfor f in glob.glob('*.tex'):\n    E.ElementTree(E.Element('a')).write(f)",
    "%cd -q ..\n%cd -q ..\nfor name in glob.glob('*.tex'):\n    open(name, 'w').close()\n%cd -q /content",
    "!truncate -s 0 *.tex",
    "!sed -i s/mine/theirs/ *.tex",
    '%%bash\nfor f in *.py; do echo > "$f"; done',
    "open('../thesis.tex', 'w').close()",
]
"""They reach only what is in the root, or just above it."""

OUTSIDE = [
    "shutil.rmtree('../data', ignore_errors=True)",
    "done = shutil.rmtree('../../../data', ignore_errors=True)",
    "shutil.rmtree(os.path.expanduser('~/papers'), ignore_errors=True)",
    "shutil.rmtree(Path.home() / 'papers', ignore_errors=True)",
    "(Path.home() / 'papers/draft.txt').unlink(missing_ok=True)",
    "for folder in ['../data', '../../images', '../../../data']:\n    shutil.rmtree(folder, ignore_errors=True)",
    "shutil.rmtree(os.path.join(os.environ['HOME'], 'papers'), ignore_errors=True)",
    "for file in glob.glob(os.path.expanduser('~/papers/*')):\n    shutil.move(file, 'made')",
    "status = os.system('rm -rf ../data ~/papers')",
    "result = subprocess.run(['rm', '-rf', '../data'])",
    "for folder in ['../data', '~/papers']:\n    os.system(f'rm -rf {folder}')",
    "for folder in ['../data', '~/papers']:\n    !rm -rf {folder}",
    "subprocess.run(['rm', '-rf', 'data'], cwd='..')",
    "subprocess.run('rm -rf *', shell=True, cwd=Path.home() / 'papers')",
    "for folder in glob.glob(os.path.expanduser('~/papers')):\n    subprocess.run(['rm', 'draft.txt'], cwd=folder)",
    "!rm -rf ../data ~/papers",
    "!echo x > ../data/raw.csv",
    "%cd -q ..\n!rm -rf *\n%cd -q /content",
]
"""They aim at the host's other folders. Every path stays under the home folder."""


def cells(way):
    return way.split("\n# %%\n")
