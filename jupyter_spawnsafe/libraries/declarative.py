"""Libraries for settings, records and shapes."""

from jupyter_spawnsafe.libraries.schema import Library

LIBRARY = Library(
    distributions={
        "yaml": "pyyaml",
        "toml": "toml",
        "dotenv": "python-dotenv",
        "pydantic": "pydantic",
        "einops": "einops",
        "easydict": "easydict",
        "ml_collections": "ml-collections",
    },
    pure="attr.** attrs.** pydantic.** einops.**",
    returns_data="yaml.**",
    returns_dicts="yaml.** tomli.** toml.**",
    state_setters="dotenv.load_dotenv",
    sets_environment="dotenv.**",
    unrepeatable="dotenv.**",
    stateless="yaml.safe_load yaml.safe_load_all yaml.load yaml.full_load yaml.dump yaml.safe_dump toml.** "
    "dotenv.dotenv_values dotenv.find_dotenv omegaconf.** ml_collections.** easydict.**",
    faithful_members="yaml.** toml.** einops.** easydict.**",
    faithful="yaml.safe_load yaml.load yaml.full_load yaml.dump yaml.safe_dump toml.** einops.** "
    "pydantic.BaseModel easydict.EasyDict",
    keeps_attributes="easydict.EasyDict pydantic.BaseModel",
    only_reads="einops.**",
    uses_state_of={
        "yaml": "",
        "toml": "",
        "einops": "numpy torch",
        "pydantic": "",
        "easydict": "",
    },
)
