"""A kernel's shell, which a worker cannot have, and its streams, for which a worker has its own."""

from jupyter_spawnsafe.runtime.pickling.reducers.standard import refuse
from jupyter_spawnsafe.runtime.process import streams, tables

tables.reducers["ipykernel.zmqshell.ZMQInteractiveShell"] = refuse
tables.reducers["ipykernel.iostream.OutStream"] = streams.reduce_by_name
