"""What was last sent, for `%spawnsafe status`. It holds names and sizes, never values."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.snapshot.format import label_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.snapshot.select import Snapshot

_MOST_NAMES = 30
_SMALLEST_SHOWN_SIZE = 10_000


class _LastStart:
    def __init__(self) -> None:
        self._first_worker = ""
        self._workers = 0
        self._details: list[str] = []

    def record(self, worker: str, snapshot: Snapshot) -> None:
        context = snapshot.context
        details = [f"sent {_size(context.store.size)}; globals: {_largest_first(snapshot.sizes)}"]
        reasons = list(snapshot.refused.values())
        reasons += [unsendable.reason for unsendable in context.unsendables.values() if unsendable.reason]
        details += [f"not sent: {reason}" for reason in reasons[:_MOST_NAMES]]
        if snapshot.left_to_import:
            details.append(
                f"left as a worker's own import makes it: {', '.join(snapshot.left_to_import[:_MOST_NAMES])}"
            )
        if context.dropped:
            details.append(f"left out by __getstate__: {', '.join(sorted(context.dropped)[:_MOST_NAMES])}")
        self._begin(worker, details)

    def record_fork(self, worker: str) -> None:
        self._begin(worker, ["forked, so nothing was sent"])

    def _begin(self, worker: str, details: list[str]) -> None:
        self._first_worker = worker
        self._workers = 1
        self._details = details

    def add_worker(self) -> None:
        self._workers += 1

    def lines(self) -> list[str]:
        if not self._workers:
            return ["No worker has started yet."]
        title = f"Last start: {self._first_worker}"
        if self._workers > 1:
            title += f" and {self._workers - 1} more"
        return [title, *(f"  {line}" for line in self._details)]


def _largest_first(sizes: dict[str, int]) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])
    shown = []
    for name in names[:_MOST_NAMES]:
        is_large = sizes[name] >= _SMALLEST_SHOWN_SIZE
        label = label_of(name)
        shown.append(f"{label} ({_size(sizes[name])})" if is_large else label)
    text = ", ".join(shown) or "none"
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text


def _size(size: int) -> str:
    if size >= 1e6:
        return f"{size / 1e6:.1f} MB"
    return f"{size / 1e3:.0f} kB"


last_start = _LastStart()
