"""Hugging Face's transformers, datasets and accelerate, and the trainers that are built on them."""

from jupyter_spawnsafe.libraries.schema import ForkOnly, Library, LiveApi, WorkerApi
from jupyter_spawnsafe.libraries.torch import LOADER

_TRAINER = WorkerApi(
    "the Trainer's DataLoader workers",
    "loader",
    "transformers trl sentence_transformers",
    "Trainer Seq2SeqTrainer SFTTrainer DPOTrainer SentenceTransformerTrainer",
    parameters="model args data_collator train_dataset eval_dataset",
    sends="data_collator train_dataset eval_dataset test_dataset",
    worker_count="args.dataloader_num_workers",
    starts_on="train evaluate predict",
    datasets="train_dataset eval_dataset",
    later_datasets="eval_dataset test_dataset",
    collate="data_collator",
    batch=LOADER.batch,
    live=LiveApi(
        "transformers.trainer",
        "Trainer",
        sends={"train_dataset": "train_dataset", "eval_dataset": "eval_dataset", "data_collator": "data_collator"},
        has_workers=lambda trainer: trainer.args.dataloader_num_workers > 0,
    ),
)
_DATASET_MAP = WorkerApi(
    "the workers of `num_proc`",
    "map",
    parameters="function",
    sends="function fn_kwargs",
    any_method=lambda method, keywords: "num_proc" in keywords,
    worker_count="num_proc",
    by_value=True,
    function="function",
    keywords="fn_kwargs",
)

LIBRARY = Library(
    distributions={
        "accelerate": "accelerate",
        "datasets": "datasets",
        "huggingface_hub": "huggingface-hub",
        "sentence_transformers": "sentence-transformers",
        "transformers": "transformers",
        "trl": "trl",
    },
    no_stock_workers="transformers.** accelerate.**",
    worker_apis=(_TRAINER, _DATASET_MAP),
    fork_only=(ForkOnly("notebook_launcher", 2, "num_processes"),),
    returns_arguments="accelerate.prepare",
    uses_state_of={"datasets": "PIL numpy", "transformers": "PIL torch numpy"},
    draws_unseen="transformers",
    writes_modules="huggingface_hub.**",
)
