"""torchvision's image backend."""

from jupyter_spawnsafe.runtime.library_state.call_settings import value_setting
from jupyter_spawnsafe.runtime.process import tables

tables.settings.append(value_setting("torchvision", "get_image_backend", "set_image_backend"))
tables.preloaded.add("torchvision")
