"""The stand-ins for unzip and wget leave the files that the programs leave."""

import functools
import http.server
import os
import shutil
import ssl
import subprocess
import threading
import zipfile

import pytest

from tests.translate.support import run_flat

pytestmark = pytest.mark.posix


def tree(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_file() and (path.read_bytes(), path.stat().st_mode & 0o100)

    return {path.relative_to(folder).as_posix(): describe(path) for path in folder.rglob("*")}


def both(lines, program, tmp_path, files=None):
    """What our stand-in leaves. Where the program is installed, it must leave the same."""
    for side in ("ours", "theirs"):
        (tmp_path / side).mkdir()
        for name, text in (files or {}).items():
            (tmp_path / side / name).write_text(text)
    run_flat([f"!{line}" for line in lines], tmp_path / "ours", PATH="", no_proxy="*").ok()
    if shutil.which(program):
        environment = os.environ | {"no_proxy": "127.0.0.1", "LC_ALL": "C.UTF-8"}
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "start_new_session": True}
        subprocess.run("\n".join(lines), shell=True, cwd=tmp_path / "theirs", env=environment, **streams)
        assert tree(tmp_path / "ours") == tree(tmp_path / "theirs")
    return tree(tmp_path / "ours")


def member(name, system=3, mode=0o100644):
    info = zipfile.ZipInfo(name)
    info.create_system, info.external_attr = system, mode << 16 if system == 3 else 0
    return info


@pytest.mark.parametrize(("option", "kept"), [("-q", b"mine"), ("-qo", b"theirs")])
def test_unzip(option, kept, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member("cafXX/a.txt"), "one")
        archive.writestr(member("cats\\b.txt", system=0), "two")
        archive.writestr(member("odd\\name"), "three")
        archive.writestr(member("latest", mode=0o120777), "run.sh")
        archive.writestr(member("run.sh", mode=0o100755), "four")
        archive.writestr(member("thesis.tex"), "theirs")
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes().replace(b"cafXX", "café".encode()))
    made = both([f"unzip {option} ../a.zip"], "unzip", tmp_path, {"thesis.tex": "mine"})
    assert set(made) == {"café", "café/a.txt", "cats", "cats/b.txt", "odd\\name", "latest", "run.sh", "thesis.tex"}
    assert (made["latest"], made["run.sh"], made["thesis.tex"][0]) == ("run.sh", (b"four", 0o100), kept)


def test_unzip_goes_on_after_a_member_that_fails(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(member("taken/a.txt"), "one")
        archive.writestr(member("b.txt"), "two")
    assert set(both(["unzip -qo ../a.zip"], "unzip", tmp_path, {"taken": "a file"})) == {"taken", "b.txt"}


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if "Range" not in self.headers or self.path == "/c":
            return super().do_GET()
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-9/10")
        self.send_header("Content-Length", str(10 - start))
        self.end_headers()
        self.wfile.write(b"0123456789"[start:])


@pytest.fixture
def server(tmp_path):
    (tmp_path / "site").mkdir()
    for name in "abc":
        (tmp_path / "site" / name).write_text("0123456789")
    os.utime(tmp_path / "site/b", (10**9, 10**9))
    os.utime(tmp_path / "site/c", (4 * 10**9, 4 * 10**9))
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site")) as server:
        yield server
        server.shutdown()


def serve(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def test_wget_continues_and_updates(server, tmp_path):
    site = serve(server)
    lines = [f"wget -c {site}/a", f"wget -N {site}/b", f"wget -N {site}/c", f"wget {site}/b"]
    made = both(lines, "wget", tmp_path, {"a": "abcd", "b": "newer here", "c": "older here"})
    contents = {name: content for name, (content, _) in made.items()}
    assert contents == {"a": b"abcd456789", "b": b"newer here", "c": b"0123456789", "b.1": b"0123456789"}


def test_wget_continues_where_the_server_cannot(server, tmp_path):
    made = both([f"wget -q --show-progress -c {serve(server)}/c"], "wget", tmp_path, {"c": "abcd"})
    assert made["c"][0] == b"abcd456789"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_wget_checks_certificates_unless_told_not_to(server, tmp_path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)
    security = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    security.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    server.socket = security.wrap_socket(server.socket, server_side=True)
    site = serve(server)
    assert set(both([f"wget https://{site}/a", f"wget --no-check-certificate https://{site}/b"], "wget", tmp_path)) == {
        "b"
    }


def test_a_shell_cell_may_ignore_errors(tmp_path):
    assert run_flat(["%%shell --ignore-errors\necho a; exit 3", "print('b')"], tmp_path).ok() == "a\nb\n"


def test_files_can_be_uploaded_again(tmp_path):
    (tmp_path / "a.txt").write_text("sent")
    (tmp_path / "work").mkdir()
    cells = ["from google.colab import files", *["print(files.upload())"] * 2, "!echo x > a.txt\nprint(files.upload())"]
    printed = run_flat(cells, tmp_path / "work", UPLOAD_FILES="../a.txt").ok()
    assert printed == "{'a.txt': b'sent'}\n{'a.txt': b'sent'}\n{'a (1).txt': b'sent'}\n"
