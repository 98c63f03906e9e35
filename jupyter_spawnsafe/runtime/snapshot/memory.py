"""The memory of arrays and tensors. Only the stretches that something refers to are stored, each once."""

from __future__ import annotations

import ctypes

from jupyter_spawnsafe.runtime.errors import UnsendableError
from jupyter_spawnsafe.runtime.snapshot.store import ALIGNMENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from jupyter_spawnsafe.runtime.snapshot.store import Store

_SHORT = 1 << 16  # Below this a copy is cheaper than the ctypes class that a view needs.


class Memory:
    def __init__(self) -> None:
        self._ends: dict[int, int] = {}  # By the address at which a stretch starts.
        self._owners: list[tuple[object, int, Callable[[], int] | None]] = []

    def add(self, address: int, length: int, owner: object, locate: Callable[[], int] | None) -> None:
        """Note a stretch that `owner` keeps. One that can move it must give `locate`, which tells where it is."""
        if self._ends.get(address, 0) < address + length:
            self._ends[address] = address + length
            self._owners.append((owner, address, locate))

    def write(self, store: Store) -> tuple[list[int], list[int]]:
        """Store the stretches, joining those that overlap. Return the address and the offset of each, in order."""
        if any(locate is not None and locate() != address for _, address, locate in self._owners):
            raise UnsendableError("the memory of a tensor was moved, or shared, while a worker was being started")
        addresses: list[int] = []
        ends: list[int] = []
        for address, end in sorted(self._ends.items()):
            if ends and address <= ends[-1]:
                ends[-1] = max(ends[-1], end)
            else:
                addresses.append(address)
                ends.append(end)
        offsets = [
            store.add(_bytes_at(address, end - address), address % ALIGNMENT)
            for address, end in zip(addresses, ends, strict=True)
        ]
        self._owners.clear()
        return addresses, offsets


def _bytes_at(address: int, length: int) -> bytes | memoryview:
    if length < _SHORT:
        return ctypes.string_at(address, length)
    return memoryview((ctypes.c_ubyte * length).from_address(address)).cast("B")
