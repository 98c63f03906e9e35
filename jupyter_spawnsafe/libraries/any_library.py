"""Rules that go by the name of a method, class or keyword, whatever library it belongs to.

A word that is added here changes the analysis of every library. Prefer a field in one library's file.
"""

from __future__ import annotations

import re

from jupyter_spawnsafe.libraries.dotted import words
from jupyter_spawnsafe.libraries.schema import WHOLE, WorkerApi
from jupyter_spawnsafe.syntax.patterns import regex

# What methods do.

DATA_METHODS = words(
    "apply applymap agg aggregate transform fit_transform inverse_transform pipe groupby sort sort_values sort_index "
    "map filter assign predict predict_proba evaluate test validate score generate encode decode forward state_dict "
    "item tolist numpy format join index count read readline readlines write size sum mean max min submit imap "
    "starmap apply_async add_done_callback add_graph add_scalar add_image add_argument from_generator"
)
"""Methods that use their arguments on the spot."""
DISCARDS_FUNCTIONS = words(
    "apply applymap map agg aggregate transform pipe assign filter where mask rename replace combine pivot_table "
    "progress_apply progress_map sort sort_values sort_index nlargest nsmallest reduce apply_along_axis fromfunction "
    "piecewise read_csv read_table read_excel load loads"
)
"""Calls whose result may hold what the functions that they are given return, but not those functions."""
READING_METHODS = words("get keys values items index count copy most_common __getitem__ __contains__ __len__")
"""The methods of Python's containers that change nothing."""
FLUENT_METHODS = words(
    "to cuda cpu float double half bfloat16 copy clone shuffle select map filter sort rename_column rename_columns "
    "remove_columns cast_column train_test_split shard take skip batch unbatch flatten fit compile split new "
    "to_iterable_dataset"
)
"""Methods whose result keeps what their object kept."""
SUMMARY_METHODS = words(
    "head tail sample describe value_counts unique nunique corr isna isnull count sum mean median std var min max "
    "argmax argmin any all size item tolist numpy to_dict keys values items score len type next sorted list round "
    "listdir is_available"
)
"""Calls that are made only for their result."""
DRAWING_CALL = regex(r"(plt|pyplot|sns|ax|axes|axs|fig)[.\[].*|.*\.(set_[xy]\w+|hist|imshow|plot(\.\w+)?)", re.S)
"""The text of a callee that draws, and returns a part of its figure."""
SELF_METHODS = words("eval train share_memory share_memory_ requires_grad_ freeze __enter__")
"""Methods that return their object."""
MOVING_METHODS = words("to cuda cpu float double half bfloat16")
"""Methods that return their object if that is a model."""
SHARING_METHODS = words("share_memory share_memory_")
VIEW_METHODS = words(
    "numpy view view_as reshape squeeze unsqueeze permute transpose t detach flatten narrow select expand contiguous "
    "to cpu float long chunk split unbind get values items parameters named_parameters buffers state_dict"
)
"""Methods whose result may share its object's memory."""
PATH_ALGEBRA = words("with_suffix with_name joinpath as_posix")
"""Methods of paths that do not touch the disk."""
MUTATORS = words("append extend insert update setdefault pop remove clear add")
STORING_METHOD = regex(r"(append|extend|insert|update|add|put|push|register|set)(left|_\w+)?$")
CHANGES_ARGUMENT = words(
    "shuffle heappush heappop heapify heapreplace heappushpop "
    "insort insort_left insort_right copyto fill_diagonal setitem"
)
TRAINING_METHODS = words("step backward load_state_dict fit")
DETACHING = words("detach numpy item tolist data argmax shape size")
"""Methods and attributes whose result is no part of an autograd graph."""
LAZY_METHODS = words("to_iterable_dataset")
LAZY_KEYWORD = "streaming"
"""These two ask for an object whose methods keep their functions for later."""
CONSTRUCTOR_PREFIXES = ("from_", "load_from_")
"""How the names of class methods that make an instance begin."""
EXPRESSION_METHODS = words("query eval sql")
"""Methods that take an expression as text, in which a name may be a variable of their caller."""
SAVES_LOCALS = {"save_hyperparameters": "hparams"}
"""Methods that store their caller's variables, with the attribute under which they do."""
FILE_WRITERS = words("write write_text write_bytes writelines extractall extract system rename symlink")
LOADERS_OF_PICKLES = words("load loads read_pickle")

# What objects hold.

CONTAINING_ATTRIBUTES = words("dataset datasets transform transforms module model train valid test")
"""Attributes that are taken to hold all that their object was given."""
CONTAINER_CLASSES = words("ModuleList ModuleDict Sequential ParameterList DatasetDict")
KEPT_AS = {
    "Compose": "transforms",
    "Lambda": "lambd",
    "Subset": "dataset",
    "ConcatDataset": "datasets",
    "RandomApply": "transforms",
    "ImageFolder": "root transform target_transform loader",
    "DatasetFolder": "root loader extensions transform target_transform",
    "Thread": "group target name args kwargs",
    "random_split": "dataset",
    "with_transform": "transform",
}
"""The attributes under which a call keeps its positional arguments."""
TRANSFORM_NAMES = ("transform", "transforms", "target_transform", "loader", "dataset", "datasets")
"""The attributes of a subclass's instance that its library base class calls or indexes."""
PLAIN_BASES = words("object Dataset IterableDataset Module ABC Generic NamedTuple Enum IntEnum Exception ValueError")
"""Base classes that call no method of a subclass but the special ones."""

# Models and arrays.

FORWARD = "forward"
"""The method that a model's base class runs when the model is called."""
MODEL_WORDS = ("Model", "LightningModule")
"""Parts of a name that make a class a model."""
WEIGHTLESS_MODULES = words("Module Sequential ModuleList ModuleDict ReLU Identity Flatten Dropout")
WEIGHT = "Parameter"
LAYERS_WITH_STATISTICS = ("BatchNorm",)
ACCELERATORS = ("cuda", "mps")
DEVICE_AFTER = {"cuda": "cuda", "cpu": ""}
"""Methods that move their object, with the accelerator that it is then on."""
ARRAY_CONTENTS = "data"
"""The attribute whose assignment writes an array in place."""
ARRAY_METADATA = words("shape ndim dtype size")

# State.

SURE_SETTER = regex(r"(re)?set_\w+$|seterr$|(manual_)?seed(_\w+)?$|(un|de)?register(_\w+)?$")
"""The name of a function that changes its library's state."""
LIKELY_SETTER = regex(
    r"([Ss]et|register|[Ee]nable|[Dd]isable|configure|install|patch|use|add)(_?[A-Za-z]\w*)?$|"
    r"(manual_|random_)?seed(_\w+)?$|basicConfig$|dictConfig$|fileConfig$|"
    r"simplefilter$|filterwarnings$|field_size_limit$"
)
"""The name of one that does if its result is dropped."""
LOOKUPS = words("get values items __getitem__ setdefault")
"""Methods of a library's own table that give out what it holds, to be changed in place."""
LOOKS_AT_PROCESS = words(
    "id hash __subclasses__ get_objects get_referrers _getframe currentframe modules getmodule "
    "__globals__ f_globals get_type_hints __main__ __file__ __spec__ __builtins__"
)
"""The names by which code can see what no script can give a new process: addresses, hashes and all that is loaded."""
USES_GRADIENTS = words("backward grad requires_grad requires_grad_ is_grad_enabled autograd")
RANDOM_NAMES = regex(r"random|^rand|^multinomial$|^bernoulli$|^normal|^uniform|^dropout|^sample$|^init$", re.I)
"""Names in worker code that suggest a draw from NumPy's or torch's generator."""
IMPURE_DECORATORS = words("interact interactive interact_manual register_line_magic register_cell_magic magics_class")
NEVER_FAILS = regex(r"seed|\.set_?\w+$|\.(print|getpid|id|zeros|ones|empty|full|arange|frombuffer|reshape)$")
"""Calls in a Pool's initializer that are no reason to fear that it raises."""

# Workers.

WORKER_COUNT_KEYWORDS = (
    "num_workers",
    "workers",
    "n_workers",
    "num_processes",
    "processes",
    "nproc",
    "n_processes",
    "n_process",
)
PARALLEL_KEYWORD = regex(r"worker|proc(s|ess|esses|essing)?$|jobs$|(?<!s)cores?$|cpus?$|parallel|pool$|executor$")
"""A keyword with which a library that we do not know may be asked for processes."""
SUGGESTS_WORKERS = regex(
    r"pool(?!ing|\d)|(?<!data)parallel|executor|worker|multiproc|\.process$|p(ar)?_?map\b|pqdm", re.I
)
"""A name with which a library that we do not know lets us suspect workers. The check then says what it did not see."""
IMPORTERS = words("importlib.import_module builtins.__import__")
STARTER_ENDINGS = ("Loader", "_loader", "_loaders", "dataloader", "dataloaders", "Pool", "Executor")
"""How the name of a call ends that may start workers, though its library is otherwise known not to."""
UNKNOWN_LIBRARY = WorkerApi("a library that is given a worker count", "call", sends=WHOLE)
PROXY = WorkerApi("a manager's process", "channel")
"""What a method of any manager returns."""
SENDING_METHODS = words("put put_nowait send append extend insert update setdefault set __setitem__")
RECEIVING_METHODS = words("get get_nowait recv pop")
LOADER_HOOKS = (
    "prepare_data",
    "setup",
    *(f"{stage}_dataloader" for stage in ("train", "val", "test", "predict", "get_train", "get_eval", "get_test")),
)
"""Methods that a framework calls, in this order, when one of `FRAMEWORK_METHODS` is given their object."""
FRAMEWORK_METHODS = words("fit validate test predict train evaluate lr_find")

NAMESPACES = words("torch numpy math self")
"""Names before a dot that say nothing of what a call does."""
