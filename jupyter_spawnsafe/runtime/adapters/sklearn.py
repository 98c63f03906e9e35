"""scikit-learn's configuration."""

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls, keywords_setting
from jupyter_spawnsafe.runtime.process import tables

tables.settings.append(keywords_setting("sklearn", "get_config", "set_config"))
tables.preloaded.add("sklearn")
# The row above carries what this sets.
carried_calls.update(["sklearn.config_context"])
