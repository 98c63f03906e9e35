"""Libraries for settings, records and shapes."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={
        "yaml": "pyyaml",
        "toml": "toml",
        "dotenv": "python-dotenv",
        "pydantic": "pydantic",
        "einops": "einops",
    },
    pure="attr.** attrs.** pydantic.** einops.**",
    returns_data="yaml.**",
    returns_dicts="yaml.** tomli.** toml.**",
    state_setters="dotenv.load_dotenv",
    sets_environment="dotenv.**",
    unrepeatable="dotenv.**",
)
