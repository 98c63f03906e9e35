"""Local equivalents of what Colab, Kaggle and IPython provide."""

from __future__ import annotations

import contextlib
import os
import pathlib
import sys
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


def mount_drive(mountpoint: str, *args: object, **options: object) -> None:
    """A local folder stands for Google Drive."""
    folder = os.path.join(mountpoint, "MyDrive")
    os.makedirs(folder, exist_ok=True)
    # Colab knows the folder by both names.
    with contextlib.suppress(OSError):
        os.symlink("MyDrive", os.path.join(mountpoint, "My Drive"), target_is_directory=True)
    os.makedirs(os.path.join(mountpoint, "My Drive"), exist_ok=True)
    print(f"Your Drive's files are expected in {folder}", file=sys.stderr)


START_FOLDER = os.getcwd()


def upload_files(target_dir: str = "") -> dict[str, bytes]:
    """Take the files that UPLOAD_FILES names, or ask for them on a terminal, instead of an upload."""
    paths = [path for path in os.environ.get("UPLOAD_FILES", "").split(os.pathsep) if path]
    if not paths and sys.stdin and sys.stdin.isatty():
        print("Paths of the files to upload, one a line, then an empty line:", file=sys.stderr)
        while path := sys.stdin.readline().strip().strip("\"'"):
            paths.append(path)
    if not paths:
        print(f"Nothing is uploaded: put the files in {os.getcwd()}, and name them in UPLOAD_FILES", file=sys.stderr)
    uploaded = {}
    for path in map(os.path.expanduser, paths):
        source = pathlib.Path(path if os.path.exists(path) else os.path.join(START_FOLDER, path))
        content = source.read_bytes()
        target, copies = os.path.join(target_dir, source.name), 0
        # As on Colab, a name that is taken gets a number.
        while os.path.isdir(target) or (os.path.exists(target) and pathlib.Path(target).read_bytes() != content):
            copies += 1
            target = os.path.join(target_dir, f"{source.stem} ({copies}){source.suffix}")
        if not os.path.exists(target):
            os.makedirs(target_dir or ".", exist_ok=True)
            pathlib.Path(target).write_bytes(content)
        uploaded[target] = content
    return uploaded


def download_file(filename: str) -> None:
    """The file is on this machine already."""
    if not os.path.exists(filename):
        raise FileNotFoundError(f"Cannot find file: {filename}")
    print(f"Saved: {os.path.abspath(filename)}", file=sys.stderr)


def cv2_imshow(image: Any) -> None:
    """Save the picture, because a window would hold the run up."""
    import cv2  # type: ignore[import-not-found,unused-ignore]

    number = 1
    while os.path.exists(path := f"cv2_imshow_{number}.png"):
        number += 1
    cv2.imwrite(path, image.clip(0, 255).astype("uint8"))
    print(f"Saved: {os.path.abspath(path)}", file=sys.stderr)


def get_secret(key: str) -> str:
    """Secrets come from the environment."""
    if key not in os.environ:
        raise KeyError(f"set the environment variable {key}")
    return os.environ[key]


class UserSecretsClient:
    def get_secret(self, label: str) -> str:
        return get_secret(label)


def get_ipython() -> None:
    """There is no IPython shell in a script."""


def require_ipython() -> NoReturn:
    raise NameError("there is no IPython shell in a script")


def left_unregistered(definition: T) -> T | Any:
    """Stands for a decorator that registers a magic."""
    return left_unregistered if isinstance(definition, str) else definition


class NotebookOnly:
    """Stands for something that has no equivalent in a script. Using it is an error."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, *args: object, **options: object) -> NoReturn:
        raise RuntimeError(f"{self.name} works only in a notebook")

    def __getattr__(self, attribute: str) -> NotebookOnly:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return NotebookOnly(f"{self.name}.{attribute}")
