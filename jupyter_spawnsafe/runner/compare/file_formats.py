"""Read a written file as a value, by its content. No reader here runs code from the file."""

from __future__ import annotations

import ast
import gzip
import io
import json
import re
import struct
import zipfile
from typing import Any

from jupyter_spawnsafe.runner.compare.inert_pickle import describe_pickle
from jupyter_spawnsafe.runner.leaves import RawArray

LARGEST_FILE = 2**30
"""A file that is larger, or unpacks to more, is compared by its bytes."""
_LARGEST_TEXT = 2**26
_SAFETENSORS_TYPES = {"BF16": "bfloat16", "BOOL": "|b1"}


def read_value(data: bytes) -> Any:
    """Plain data and arrays; text for a text file; and the bytes themselves for anything else."""
    try:
        return _read(data)
    except Exception:  # It only starts like one of the formats, or its library is missing.
        return data


def _read(data: bytes) -> Any:
    if data.startswith(b"PK\x03\x04"):
        return _zip(data)
    if data.startswith(b"\x1f\x8b"):
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(LARGEST_FILE + 1)
        return data if len(unpacked) > LARGEST_FILE else read_value(unpacked)
    if data.startswith(b"\x93NUMPY"):
        return _npy(data)
    if data.startswith((b"PAR1", b"ARROW1")):
        return _arrow(data)
    if data[4:9] == b"\0\0\0\0{":
        return _safetensors(data)
    if re.match(rb"\x80[\x02-\x05]", data):
        return describe_pickle(data)
    if b"\0" in data or len(data) > _LARGEST_TEXT:
        return data
    text = data.decode()
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def _zip(data: bytes) -> Any:
    """A checkpoint of torch's, or any other archive, such as NumPy's `.npz`. Its dates are no difference."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
            return data
        names = archive.namelist()
        top = names[0].partition("/")[0]
        is_checkpoint = f"{top}/data.pkl" in names and f"{top}/constants.pkl" not in names  # TorchScript has code too.
        if is_checkpoint:
            return describe_pickle(archive.read(f"{top}/data.pkl"), lambda key: archive.read(f"{top}/data/{key}"))
        return {name: read_value(archive.read(name)) for name in names}


def _npy(data: bytes) -> Any:
    length = struct.Struct("<H" if data[6] == 1 else "<I")
    start = 8 + length.size
    end = start + length.unpack_from(data, 8)[0]
    header = ast.literal_eval(data[start:end].decode())
    dtype, shape = header["descr"], header["shape"]
    if dtype == "|O":
        return describe_pickle(data[end:])
    if not re.fullmatch(r"[<>|][biufc]\d+", dtype):
        return data
    return RawArray(dtype, shape[::-1] if header["fortran_order"] else shape, data[end:])


def _safetensors(data: bytes) -> dict[str, Any]:
    start = 8 + int.from_bytes(data[:8], "little")
    tensors: dict[str, Any] = json.loads(data[8:start])
    for name in tensors.keys() - {"__metadata__"}:
        kind, shape, (first, last) = (tensors[name][key] for key in ("dtype", "shape", "data_offsets"))
        plain = re.fullmatch(r"([FIU])(\d+)", kind)
        dtype = f"<{plain[1].lower()}{int(plain[2]) // 8}" if plain else _SAFETENSORS_TYPES.get(kind, "|u1")
        tensors[name] = RawArray(dtype, tuple(shape), data[start + first : start + last])
    return tensors


def _arrow(data: bytes) -> Any:
    import pyarrow.parquet  # type: ignore[import-not-found, import-untyped, unused-ignore]

    if int(pyarrow.__version__.partition(".")[0]) < 15:  # Some older ones unpickle a column's type.
        return data
    source = pyarrow.BufferReader(data)
    if data.startswith(b"PAR1"):
        return pyarrow.parquet.ParquetFile(source).read().to_pydict()
    return pyarrow.ipc.open_file(source).read_all().to_pydict()
