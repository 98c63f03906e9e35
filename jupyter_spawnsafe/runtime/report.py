"""What was last sent, for `%spawnsafe status`. It holds names and sizes, never values."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.start.snapshot import Snapshot

_MOST_NAMES = 30

_first_worker = ""
_workers = 0
_details: list[str] = []


def record(name: str, snapshot: Snapshot) -> None:
    largest = sorted(snapshot.sizes.items(), key=lambda item: -item[1])
    named = [f"{key} ({_size(size)})" if size >= 10_000 else key for key, size in largest[:_MOST_NAMES]]
    more = f" and {len(largest) - _MOST_NAMES} more" if len(largest) > _MOST_NAMES else ""
    holes = [hole.reason for hole in snapshot.common.holes.values() if hole.reason]
    details = [f"sent {_size(snapshot.common.store.size)}; globals: {', '.join(named) or 'none'}{more}"]
    details += [f"not sent: {why}" for why in [*snapshot.refused.values(), *holes][:_MOST_NAMES]]
    if snapshot.common.dropped:
        details.append(f"left out by __getstate__: {', '.join(sorted(snapshot.common.dropped)[:_MOST_NAMES])}")
    _start(name, details)


def record_fork(name: str) -> None:
    _start(name, ["forked, so nothing was sent"])


def _start(name: str, details: list[str]) -> None:
    global _first_worker, _workers, _details
    _first_worker, _workers, _details = name, 1, details


def add_worker() -> None:
    global _workers
    _workers += 1


def lines() -> list[str]:
    if not _workers:
        return ["No worker has started yet."]
    others = f" and {_workers - 1} more" if _workers > 1 else ""
    return [f"Last start: {_first_worker}{others}", *(f"  {line}" for line in _details)]


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"
