"""`%spawncheck` and `%spawnsafe`."""

from __future__ import annotations

from IPython.core.interactiveshell import InteractiveShell


def load(shell: InteractiveShell) -> None:
    def spawnsafe(line: str) -> None:
        from jupyter_spawnsafe.runtime import switch

        action, *options = line.split() or ["status"]
        if action == "on":
            exclude = options[options.index("--exclude") + 1 :] if "--exclude" in options else []
            names = [name for name in exclude if not name.startswith("--")]
            switch.enable(saves="--saves" in options, preload="--preload" in options, exclude=names)
        elif action == "off":
            switch.disable()
        else:
            print(switch.status())

    shell.register_magic_function(spawnsafe)


def unload(shell: InteractiveShell) -> None:
    del shell.magics_manager.magics["line"]["spawnsafe"]
