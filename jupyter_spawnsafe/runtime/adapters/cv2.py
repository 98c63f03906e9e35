"""OpenCV's number of threads."""

from jupyter_spawnsafe.runtime.library_state.call_settings import value_setting
from jupyter_spawnsafe.runtime.process import tables

tables.settings.append(value_setting("cv2", "getNumThreads", "setNumThreads"))
tables.preloaded.add("cv2")
