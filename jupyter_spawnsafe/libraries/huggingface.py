"""Hugging Face's transformers, datasets and accelerate, and the trainers that are built on them."""

from jupyter_spawnsafe.libraries.schema import WHOLE, Library, LiveApi, WorkerApi
from jupyter_spawnsafe.libraries.torch import LOADER

_TRAINER = WorkerApi(
    "the Trainer's DataLoader workers",
    "loader",
    "transformers trl sentence_transformers",
    "Trainer Seq2SeqTrainer SFTTrainer RewardTrainer CPOTrainer ORPOTrainer",
    parameters="model args data_collator train_dataset eval_dataset",
    sends="data_collator train_dataset eval_dataset test_dataset",
    worker_count="args.dataloader_num_workers",
    other_workers="args.dataset_num_proc",
    context="args.dataloader_multiprocessing_context",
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
# The others differ in the order of their parameters.
_STATIC = _TRAINER._replace(live=None)
_PAIRED = _STATIC._replace(
    names="DPOTrainer KTOTrainer GKDTrainer", parameters="model ref_model args data_collator train_dataset eval_dataset"
)
_REWARDED = _STATIC._replace(
    names="GRPOTrainer RLOOTrainer", parameters="model reward_funcs args train_dataset eval_dataset"
)
_SENTENCES = _STATIC._replace(
    names="SentenceTransformerTrainer CrossEncoderTrainer SparseEncoderTrainer",
    parameters="model args train_dataset eval_dataset",
)
_OTHER_TRAINERS = _STATIC._replace(names="*Trainer", parameters="")
_BUILDERS = WorkerApi(
    "the workers of `num_proc`",
    "delegate",
    "datasets",
    "load_dataset from_csv from_json from_parquet from_text",
    worker_count="num_proc",
    one_is_serial=True,
    needs_only_guard=True,
    by_value=True,
)
_FROM_GENERATOR = _BUILDERS._replace(
    names="from_generator", parameters="generator", sends="generator gen_kwargs", needs_only_guard=False
)
_ENCODING_POOL = WorkerApi(
    "sentence-transformers' workers",
    "delegate",
    "sentence_transformers",
    methods="start_multi_process_pool",
    sends=WHOLE,
    always_spawns=True,
)
_DATASET_MAP = WorkerApi(
    "the workers of `num_proc`",
    "map",
    parameters="function",
    sends="function fn_kwargs",
    any_method=lambda method, keywords: "num_proc" in keywords,
    worker_count="num_proc",
    by_value=True,
    started_by="multiprocess",
    function="function",
    keywords="fn_kwargs",
)
_LAUNCHER = WorkerApi(
    "accelerate's ranks",
    "delegate",
    "accelerate",
    "notebook_launcher debug_launcher",
    parameters="function args num_processes",
    sends="function args",
    worker_count="num_processes",
    starts_by_default=True,
    one_is_serial=True,
    needs_fork=True,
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
    no_stock_workers="transformers.**Arguments transformers.**Config accelerate.**",
    worker_apis=(
        _TRAINER,
        _PAIRED,
        _REWARDED,
        _SENTENCES,
        _OTHER_TRAINERS,
        _BUILDERS,
        _FROM_GENERATOR,
        _ENCODING_POOL,
        _DATASET_MAP,
        _LAUNCHER,
    ),
    returns_arguments="accelerate.prepare",
    uses_state_of={
        "datasets": "PIL numpy pandas pyarrow torch fsspec huggingface_hub",
        "transformers": "PIL torch torchvision numpy tokenizers huggingface_hub",
        "tokenizers": "",
        "huggingface_hub": "",
        "sentencepiece": "",
    },
    draws_unseen="transformers",
    writes_modules="huggingface_hub.**",
    stateless="transformers.** datasets.** accelerate.** huggingface_hub.** tokenizers.** "
    "sentence_transformers.** trl.** peft.** evaluate.** diffusers.** bitsandbytes.** "
    "sentencepiece.** seqeval.** sacrebleu.** jiwer.**",
    harmless_variables="TOKENIZERS_PARALLELISM HF_TOKEN HF_HUB_DISABLE_* TRANSFORMERS_VERBOSITY WANDB_* KAGGLE_*",
    harmless_state="transformers.**logging.** datasets.**logging.** datasets.**_progress_bar* "
    "huggingface_hub.**_progress_bars diffusers.**logging.**",
    state_setters="datasets.disable_caching datasets.enable_caching transformers.enable_full_determinism",
    only_reads="transformers.** datasets.** accelerate.** huggingface_hub.** tokenizers.** "
    "sentence_transformers.** trl.** peft.** evaluate.** diffusers.**",
    faithful_members="transformers.** datasets.** tokenizers.** sentencepiece.** huggingface_hub.**",
    faithful="transformers.**Tokenizer** transformers.**Processor** transformers.**FeatureExtractor** "
    "transformers.**Config** transformers.**Collator** transformers.**collator** "
    "transformers.**Arguments transformers.**Model** transformers.**For*.from_pretrained "
    "transformers.**.BatchEncoding datasets.** tokenizers.** sentencepiece.SentencePieceProcessor "
    "huggingface_hub.hf_hub_download huggingface_hub.snapshot_download",
    unfaithful_keywords={
        "transformers": "trust_remote_code device_map quantization_config load_in_8bit load_in_4bit",
    },
    unfaithful="transformers.enable_input_require_grads datasets.iter",
    keeps_attributes="transformers.** datasets.**",
    seeds="transformers.set_seed accelerate.set_seed",
    never_draws="transformers.**Tokenizer** transformers.**Config**",
    records_gradients="transformers.**Model** transformers.**For*.from_pretrained",
)
