"""A plain notebook draws no warning, and no new interpreter has to import torch for the comparison."""

from tests import harness

SECONDS = 600
PANDAS = """
import copy, glob, json, logging, os, random, re, shutil, sys, time, warnings
from multiprocessing import Pool
from pathlib import Path
import numpy as np, pandas as pd
warnings.filterwarnings("ignore")
logging.basicConfig(level=logging.WARNING)
pd.set_option("display.max_columns", 50)
pd.options.display.width = 100
np.random.seed(0)
random.seed(0)
np.set_printoptions(precision=3)
os.makedirs("out", exist_ok=True)
pd.DataFrame({"text": ["a b", "b a"] * 2, "label": [0, 1] * 2}).to_csv("out/a.csv")
frame = pd.read_csv("out/a.csv", index_col=0)
frame.columns = ["text", "label"]
np.save("a.npy", np.ones(2))
def count(label):
    return len(pd.concat([frame, frame]).query("label == @label"))
with Pool(1) as pool:
    print(pool.map(count, [0]))
np.setdiff1d([1], [2])
"""
TORCH = """
import torch
from torch import nn
from torch.utils.data import DataLoader
torch.manual_seed(0)
torch.cuda.manual_seed_all(0)
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.deterministic = True
torch.set_float32_matmul_precision("high")
torch.cuda.empty_cache()
net = nn.Linear(2, 2)
nn.init.xavier_uniform_(net.weight)
optimizer = torch.optim.AdamW(net.parameters())
net(torch.ones(2)).sum().backward()
nn.utils.clip_grad_norm_(net.parameters(), 1)
optimizer.step()
net.bias.requires_grad = False
torch.save(net.state_dict(), "net.pt")
net.load_state_dict(torch.load("net.pt"))
"""
TRANSFORMERS = """
import transformers
from tqdm.auto import tqdm
from transformers import AutoConfig, AutoModel, AutoTokenizer, DataCollatorWithPadding
transformers.set_seed(0)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
os.environ["TOKENIZERS_PARALLELISM"] = "false"
config = AutoConfig.for_model("bert", num_hidden_layers=1, hidden_size=12, vocab_size=10, intermediate_size=4)
AutoModel.from_config(config).save_pretrained("bert")
Path("bert/vocab.txt").write_text("[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\na\\nb\\n")
tokenizer, model = AutoTokenizer.from_pretrained("bert"), AutoModel.from_pretrained("bert")
tokenizer.padding_side = "left"
class Texts(torch.utils.data.Dataset):
    def __len__(self):
        return 2
    def __getitem__(self, index):
        return tokenizer(frame.text[index][index:].strip())
loader = DataLoader(Texts(), 2, num_workers=1, collate_fn=DataCollatorWithPadding(tokenizer))
print([batch["input_ids"].tolist() for batch in tqdm(loader, disable=True)])
"""
LIGHTNING = """
import lightning as L, torchmetrics
L.seed_everything(0)
accuracy, trainer = torchmetrics.Accuracy("binary"), L.Trainer(accelerator="cpu", barebones=True)
print(list(DataLoader([7], None, num_workers=1)))
"""
COMPARED = """
from jupyter_spawnsafe.runtime.library_state.fresh_import import baselines
print(*baselines._known)
"""


def test_pandas_torch_transformers_and_lightning(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run(harness.ENABLE)
        outputs = [kernel.run(cell, SECONDS) for cell in (PANDAS, TORCH, TRANSFORMERS, LIGHTNING)]
        compared = kernel.run(COMPARED).printed.split()
    assert [output.printed for output in outputs] == ["[4]\n", "", "[[[2, 5, 6, 3], [0, 2, 5, 3]]]\n", "[7]\n"]
    assert [line for output in outputs for line in output.stderr.splitlines() if "SpawnSafe" in line] == []
    assert "tqdm" in compared and not {"torch", "lightning", "torchmetrics"} & set(compared)
