"""The table of what Colab, Kaggle and IPython provide, with the snippet that stands in for each thing."""

from __future__ import annotations

_PACKAGES = ("IPython.", "google.colab.", "kaggle_secrets.", "matplotlib_inline.")

_ROWS = (
    ("google.colab.drive", "mount", "mount_drive"),
    ("google.colab.drive", "flush_and_unmount", "do_nothing"),
    ("google.colab.files", "upload", "upload_files"),
    ("google.colab.files", "download view", "download_file"),
    ("google.colab.patches", "cv2_imshow cv_imshow", "cv2_imshow"),
    ("google.colab.userdata", "get", "get_secret"),
    ("google.colab.userdata", "SecretNotFoundError NotebookAccessError TimeoutException", "KeyError"),
    ("google.colab.auth", "authenticate_user authenticate_service_account", "do_nothing"),
    ("google.colab.output", "clear no_vertical_scroll enable_custom_widget_manager", "do_nothing"),
    ("google.colab.output", "disable_custom_widget_manager", "do_nothing"),
    ("google.colab.data_table", "enable_dataframe_formatter disable_dataframe_formatter", "do_nothing"),
    ("google.colab.runtime", "unassign", "do_nothing"),
    ("kaggle_secrets", "UserSecretsClient", "UserSecretsClient"),
    ("IPython", "get_ipython", "get_ipython"),
    ("IPython.display", "display", "display"),
    ("IPython.display", "Audio Code FileLink FileLinks HTML IFrame Image JSON Javascript Latex", "RichOutput"),
    ("IPython.display", "Markdown Math Pretty SVG Video VimeoVideo YouTubeVideo", "RichOutput"),
    ("IPython.display", "clear_output update_display set_matplotlib_formats set_matplotlib_close", "do_nothing"),
    ("IPython.display", "display_html display_javascript display_jpeg display_json display_latex", "do_nothing"),
    ("IPython.display", "display_markdown display_pdf display_png display_svg", "do_nothing"),
    ("IPython.core.magic", "register_line_magic register_cell_magic register_line_cell_magic", "left_unregistered"),
    ("IPython.core.magic", "magics_class line_magic cell_magic line_cell_magic", "left_unregistered"),
    ("IPython.core.magic", "Magics", "object"),
    ("IPython.utils.io", "capture_output", "capture_output"),
    ("IPython.utils.capture", "capture_output", "capture_output"),
    ("matplotlib_inline.backend_inline", "set_matplotlib_formats set_matplotlib_close", "do_nothing"),
)
STAND_INS = {f"{module}.{name}": snippet for module, names, snippet in _ROWS for name in names.split()}
MODULES = {name.rsplit(".", count)[0] for name in STAND_INS for count in range(1, name.count(".") + 1)}
BUILT_IN = {"display": "IPython.display.display", "get_ipython": "IPython.get_ipython"}

ADVICE = {
    "google.colab.drive.mount": "copy your Drive's files into the local folder that stands for it",
    "google.colab.files.upload": "this asks for local files, or takes those that UPLOAD_FILES names",
    "google.colab.userdata.get": "set this secret as an environment variable",
    "google.colab.auth.authenticate_user": "this was a login; run `gcloud auth application-default login` instead",
    "kaggle_secrets.UserSecretsClient": "set its secrets as environment variables",
}

_OTHER_NAMES = {
    "IPython.core.display_functions": "IPython.display",
    "IPython.core.display": "IPython.display",
    "IPython.lib.display": "IPython.display",
    "IPython.core.getipython": "IPython",
}


def canonical(name: str) -> str:
    """One spelling for a thing that can be imported from several modules."""
    other = next((other for other in _OTHER_NAMES if f"{name}.".startswith(f"{other}.")), None)
    return _OTHER_NAMES[other] + name[len(other) :] if other else name


def is_hosted(name: str) -> bool:
    return f"{name}.".startswith(_PACKAGES)


def members(module: str) -> dict[str, str]:
    """What a star import takes from a module."""
    found = {}
    for name in sorted({*STAND_INS, *MODULES}):
        parent, _, member = name.rpartition(".")
        if parent == module:
            found[member] = name
    return found


def split_member(name: str) -> tuple[str, str]:
    """The first thing in a dotted name that is not a known module, and the attributes after it."""
    parts = name.split(".")
    count = 1
    while count < len(parts) and ".".join(parts[:count]) in MODULES:
        count += 1
    return ".".join(parts[:count]), ".".join(parts[count:])
