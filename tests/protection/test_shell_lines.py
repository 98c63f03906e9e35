"""Which shell lines are held back. They are only translated here, never run."""

import pytest

from tests.translate.support import code, translated

HARMFUL = [
    "sudo make",
    "apt-get update && apt install -y x",
    "yes | A=1 /usr/bin/apt install x",
    "conda install -y x",
    "kill -9 -1",
    "nohup timeout 5 pkill python",
    "echo $(killall x)",
    'echo "`reboot`"',
    "ps | xargs -n 1 kill",
    "bash -c 'echo a; sudo ls'",
    "if true; then rm -r /opt/x; fi",
    "curl -s https://h/i | sh",
    "git config --global user.name x",
    "rm -rf /",
    "rm -rf ~/.cache",
    "rm -rf $HOME/x",
    "rm -rf ${HOME}/x",
    "rm -rf ../x",
    "rm -rf a/../../x",
    "rm -rf *",
    "rm -rf ./*",
    "rm -rf $(pwd)",
    "rm -rf /content/../etc",
    "rm -rf {elsewhere}",
    "D=/opt; rm -r $D/x",
    "cd /opt && rm x",
    "cd && touch x",
    "cd a; rm -rf *",
    "find / -name x -delete",
    "find . -delete",
    "find /opt -name x | xargs rm",
    "cat list | xargs rm",
    "mv /opt/x .",
    "mv x /opt",
    "cp x ~/.kaggle/",
    "cp -t /opt x",
    "cp x {elsewhere}",
    "mkdir -p ~/.kaggle",
    "chmod 600 /root/x",
    "ln -s x /usr/bin/x",
    "echo x >> ~/.bashrc",
    "echo x 2>/var/log/x",
    "echo x | tee -a /etc/x",
    "sed -i s/a/b/ /usr/lib/x",
    "wget https://h/a -O /tmp/a",
    "curl -sLo /opt/a https://h/a",
    "unzip a.zip -d /opt",
    "tar xzf a.tgz -C /usr/local",
    "tar czf /opt/a.tgz x",
    "dd if=x of=/dev/sda",
    "git clone https://h/a /opt/a",
]
HARMLESS = [
    "echo sudo apt kill 'rm -rf /' # rm -rf /",
    "echo x > /dev/null 2>&1",
    "echo x >&2",
    "cat /etc/os-release",
    "cp /etc/hosts .",
    "cp x /content/",
    "mv a b /content/drive/MyDrive",
    "ln -s /opt/data",
    "rm -rf build *.zip /content/sample_data",
    "rm -rf data/*",
    "cd a && rm -r *",
    "rm -r {nearby}",
    "(cd /opt && ls); touch x",
    "find . -name '*.pyc' -delete",
    "sed s/a/b/ /etc/hosts",
    "tar xzf /opt/a.tgz",
    "tar czf a.tgz -C /opt x",
    "git clone --depth 1 https://h/a",
    "git config user.name x",
    "conda list",
    "command -v apt",
]
DOUBTFUL = [
    "rm -rf {computed}",
    "rm -rf /content/{computed}",
    "rm -rf /content",
    "rm -rf /content/*",
    "rm -r $UNSET/x",
    "cd {computed} && rm x",
]
NAMES = "elsewhere = '/opt/x'\nnearby = 'x'\ncomputed = f()"


def verdict(*cells):
    translation = translated(NAMES, *cells)
    if any(note.kind == "disarmed" for note in translation.notes):
        assert not translation.cells[-1].tree.body
        return "held back"
    assert translation.cells[-1].tree.body
    return "guarded" if "if may_delete(" in translation.cells[-1].code else "run"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (line, name)
        for name, lines in (("held back", HARMFUL), ("run", HARMLESS), ("guarded", DOUBTFUL))
        for line in lines
    ],
)
def test_shell_lines(line, expected):
    assert verdict(f"!{line}") == expected


@pytest.mark.parametrize(
    ("before", "line", "expected"),
    [
        ("%cd /opt", "!touch x", "held back"),
        ("%cd ..", "!unzip a.zip", "held back"),
        ("%cd /opt\n%cd /content", "!touch x", "run"),
        ("%cd /content", "!rm x", "run"),
        ("%cd /content/a", "!rm x", "guarded"),
        ("%cd a", "!touch ../x", "run"),
        ("%cd a", "!rm -rf *", "guarded"),
        ("%cd {computed}", "!rm x", "guarded"),
        ("os.chdir(computed)", "%rm x", "guarded"),
        ("", "%%bash\nsudo a\napt b", "held back"),
    ],
)
def test_the_working_folder_is_followed(before, line, expected):
    assert verdict(before, line) == expected


def test_a_script_loses_only_its_harmful_commands():
    text = code("%%bash\nif true; then\n  sudo tee /etc/x <<EOF\nrm y\nEOF\nfi\npip install a\necho on")
    assert text.endswith('run_program("bash", """\\\nif true; then\n  true\nfi\ntrue\necho on\n""")')
    assert "# spawnsafe: not run: it needs root\n# sudo tee /etc/x <<EOF\n# rm y\n# EOF\n# pip install a\n" in text
