"""The row of `jupyter spawnsafe install`: what its startup file adds to the start of a real kernel."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.rows import Row
from tests import harness

ROUNDS = 7
LIMIT = 0.05  # Seconds.
# IPython runs its startup files in the order of their names, so these two enclose the one that is measured.
CLOCKS = {
    "00-a.py": "import time\nbefore = time.perf_counter(), time.process_time()\n",
    "00-z.py": "after = time.perf_counter(), time.process_time()\n",
}
REPORT = """
import json, sys
assert sys.modules["jupyter_spawnsafe.runtime.switch"].is_enabled()
print(json.dumps([after[0] - before[0], after[1] - before[1], before[1], "torch" in sys.modules]))
"""


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        startup = install_into(Path(folder))
        for name, code in CLOCKS.items():
            (startup / name).write_text(code)
        waits, added, rest, has_torch = zip(*(measure(startup) for _ in range(ROUNDS)), strict=True)
    yield Row(
        "Added to a kernel's start by `jupyter spawnsafe install`",
        f"at most {LIMIT * 1000:.0f} ms, and no torch",
        f"{median(waits) * 1000:.0f} ms, {'torch is imported' if any(has_torch) else 'no torch'}",
        median(waits) <= LIMIT and not any(has_torch),
        f"CPU time: ours {median(added) * 1000:.0f} ms, the kernel's own {median(rest) * 1000:.0f} ms",
    )


def install_into(home: Path) -> Path:
    """Return the startup folder of this IPython folder."""
    command = [sys.executable, "-m", "jupyter_spawnsafe", "install", "--user"]
    subprocess.run(command, env=os.environ | {"IPYTHONDIR": str(home)}, check=True, capture_output=True)
    return home / "profile_default" / "startup"


def measure(startup: Path) -> list[float]:
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    home = startup.parent.parent
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=str(home), env=os.environ | {"IPYTHONDIR": str(home)}, stderr=subprocess.DEVNULL)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(harness.SECONDS)
        return json.loads(harness.Kernel(manager, client).run(REPORT).printed)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
