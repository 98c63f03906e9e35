"""Libraries that train and judge models, as far as what they do to workers' state and data goes."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi

# It makes torch loaders of its own, with 8 workers unless told otherwise, and none on a CPU or an MPS device.
_ULTRALYTICS = WorkerApi(
    "Ultralytics' DataLoader workers",
    "delegate",
    "ultralytics",
    methods="train val tune",
    sends="trainer validator",
    worker_count="workers",
    starts_by_default=True,
)

LIBRARY = Library(
    worker_apis=(_ULTRALYTICS,),
    contained="ultralytics.**",
    stateless="lightning.** pytorch_lightning.** torchmetrics.** torchaudio.** torchtext.** kornia.** "
    "librosa.** soundfile.** av.** pycocotools.**",
    only_reads="lightning.** pytorch_lightning.** torchmetrics.**",
    faithful_members="torchaudio.** librosa.** soundfile.** pycocotools.**",
    faithful="lightning.LightningModule lightning.LightningDataModule lightning.Trainer lightning.Callback "
    "pytorch_lightning.LightningModule pytorch_lightning.LightningDataModule "
    "pytorch_lightning.Trainer pytorch_lightning.Callback torchaudio.transforms.** "
    "torchaudio.datasets.** torchaudio.load librosa.load soundfile.read pycocotools.COCO",
    keeps_attributes="lightning.** pytorch_lightning.** torchaudio.**",
    seeds="lightning.seed_everything pytorch_lightning.seed_everything",
    uses_state_of={
        "lightning": "torch",
        "pytorch_lightning": "torch",
        "torchaudio": "torch soundfile",
        "librosa": "scipy numba soundfile",
        "soundfile": "numpy",
        "av": "numpy PIL",
        "pycocotools": "numpy",
        "kornia": "torch",
    },
)
