"""Which distribution provides an import. A name that is not here is never guessed: anyone can register it."""

from __future__ import annotations

import re
import sys

from jupyter_spawnsafe.libraries.catalogue import LIBRARIES
from jupyter_spawnsafe.libraries.dotted import package_of

# The imports of which nothing else is known. The others stand in their libraries' files.
_SAME_NAME = """
    aiohttp altair anthropic arviz astropy av bitsandbytes bokeh click cython diffusers evaluate fastapi
    flask folium fsspec geopandas gradio graphviz httpx imageio jaxlib jinja2 jiwer kaggle kagglehub kornia librosa
    loguru lxml mlflow mpmath nibabel numexpr omegaconf onnx onnxruntime openai openpyxl optax optimum
    packaging peft psutil pycocotools pydicom pydub pygame pyspark pytesseract pytest pytz regex requests
    sacrebleu safetensors sentencepiece seqeval setuptools shap shapely six soundfile statsmodels streamlit
    supervision tabulate tensorboard tensorflow_datasets tensorflow_hub termcolor tifffile tiktoken tokenizers
    torchaudio torchmetrics torchtext tornado ultralytics urllib3 wordcloud xarray zarr
"""
_OTHER_NAME = {
    "Bio": "biopython",
    "Cython": "cython",
    "SimpleITK": "simpleitk",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "mpl_toolkits": "matplotlib",
    "pylab": "matplotlib",
    "tensorboardX": "tensorboardx",
    "umap": "umap-learn",
}
DISTRIBUTIONS = {
    **{name: name.replace("_", "-") for name in _SAME_NAME.split()},
    **_OTHER_NAME,
    **{name: distribution for library in LIBRARIES for name, distribution in library.distributions.items()},
}

# Distributions that provide the same import as another, and must not be installed beside it.
ALTERNATIVES = {
    "opencv-contrib-python": "opencv-python",
    "opencv-contrib-python-headless": "opencv-python",
    "opencv-python-headless": "opencv-python",
    "onnxruntime-gpu": "onnxruntime",
    "pillow-simd": "pillow",
    "tensorflow-cpu": "tensorflow",
    "tf-nightly": "tensorflow",
}

_SELF_CONTAINED = """
    accelerate altair bokeh cv2 datasets evaluate lightning matplotlib networkx numpy openpyxl PIL plotly
    pytorch_lightning requests scipy skimage sklearn statsmodels sympy tabulate timm torch torchinfo torchmetrics
    torchsummary tqdm transformers wandb wordcloud
"""

PLUGS_INTO: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_SELF_CONTAINED.split(), ()),
    "mpl_toolkits": ("matplotlib",),
    "pandas": ("matplotlib", "pyarrow"),
    "seaborn": ("matplotlib",),
    "torchvision": ("torch",),
}
"""The packages whose import is known to change no others but these. One that is not here may be a plug-in of any."""

IGNORED_BY_IMPORTS = ("torch.backends.", "torch.cuda.", "torch.set_", "torch.use_deterministic_algorithms")
"""How the names of settings start that no part of their package reads as it is imported."""

OUR_NAME = "jupyter-spawnsafe"


def distribution_name(requirement: str) -> str:
    """The name in a requirement, spelled as indexes compare it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()


def is_installed(module: str) -> bool:
    """Whether an import is taken to come from Python or a distribution, and not from a file of the program's own."""
    package = package_of(module)
    return package in sys.stdlib_module_names or package in DISTRIBUTIONS or package == "jupyter_spawnsafe"


def may_be_local(imported: str) -> bool:
    """Whether an import may be of a file beside the notebook. `google` is a namespace of many distributions."""
    return package_of(imported) not in ("", "google") and not is_installed(imported)
