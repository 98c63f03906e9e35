"""Which distribution provides an import. A name that is not here is never guessed: anyone can register it."""

from __future__ import annotations

import re
import sys

_SAME_NAME = """
    accelerate aiohttp albumentations altair anthropic arviz astropy av bitsandbytes bokeh boto3 catboost click
    cloudpickle cython dask datasets diffusers dill distributed duckdb einops evaluate fastai fastapi fastcore
    fastprogress flask flax folium fsspec gdown gensim geopandas gradio graphviz gym gymnasium h5py httpx
    huggingface_hub imageio ipywidgets jax jaxlib jinja2 jiwer joblib kaggle kagglehub keras kornia librosa lightgbm
    lightning lmdb loguru loky lxml matplotlib mlflow monai mpmath multiprocess networkx nibabel nltk numba numexpr
    numpy omegaconf onnx onnxruntime openai openpyxl optax optimum optuna packaging pandarallel pandas peft plotly
    polars psutil pyarrow pycocotools pydantic pydicom pydub pygame pymc pyspark pytesseract pytest pytorch_lightning
    pytz rasterio ray regex requests rich sacrebleu safetensors scipy seaborn sentence_transformers sentencepiece
    seqeval setuptools shap shapely six soundfile spacy sqlalchemy statsmodels streamlit supervision sympy tabulate
    tensorboard tensorflow tensorflow_datasets tensorflow_hub termcolor tifffile tiktoken timm tokenizers toml torch
    torch_geometric torchaudio torchinfo torchmetrics torchsummary torchtext torchvision tornado tqdm transformers trl
    typing_extensions ultralytics urllib3 wandb webdataset wordcloud xarray xgboost zarr
"""
DISTRIBUTIONS = {name: name.replace("_", "-") for name in _SAME_NAME.split()} | {
    "Bio": "biopython",
    "Cython": "cython",
    "IPython": "ipython",
    "PIL": "pillow",
    "SimpleITK": "simpleitk",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "mpl_toolkits": "matplotlib",
    "pylab": "matplotlib",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tensorboardX": "tensorboardx",
    "umap": "umap-learn",
    "yaml": "pyyaml",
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

OUR_NAME = "jupyter-spawnsafe"


def distribution_name(requirement: str) -> str:
    """The name in a requirement, spelled as indexes compare it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()


def may_be_local(imported: str) -> bool:
    root = imported.partition(".")[0]
    is_installed = root in sys.stdlib_module_names or root in DISTRIBUTIONS or root == "google"
    return bool(root) and not is_installed
