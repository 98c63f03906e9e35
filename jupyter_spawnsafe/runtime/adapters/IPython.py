"""IPython's shell, which a worker cannot have."""

from jupyter_spawnsafe.runtime.pickling.reducers.standard import refuse
from jupyter_spawnsafe.runtime.process import tables

tables.reducers["IPython.terminal.interactiveshell.TerminalInteractiveShell"] = refuse
tables.repairs["Shell"] = "use subprocess in place of IPython's shell commands and magics"
