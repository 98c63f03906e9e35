"""Hugging Face's transformers is slow to import."""

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls
from jupyter_spawnsafe.runtime.process import tables

tables.preloaded.add("transformers")
# These set only what belongs to other packages, or to `logging`.
carried_calls.update(
    [
        "transformers.set_seed",
        "transformers.enable_full_determinism",
        "transformers.set_verbosity",
        "transformers.set_verbosity_error",
        "transformers.set_verbosity_warning",
        "transformers.set_verbosity_info",
        "transformers.get_logger",
        "transformers.pipeline",
    ]
)
