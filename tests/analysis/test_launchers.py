"""The launchers of Lightning and accelerate: what the check says of each, and how a script starts its ranks."""

import pytest

from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.export.script import export_document

OPENING = """
import os, lightning as L
from accelerate import notebook_launcher
from lightning.pytorch.strategies import DDPStrategy, FSDPStrategy

class Model(L.LightningModule):
    def __init__(self):
        self.act = lambda x: x

def train(*arguments):
    pass
"""
NEEDS_FORK = {
    "L.Trainer(devices=2).fit(Model())": "error",
    "L.Trainer(devices=[0, 1]).fit(Model())": "error",
    "L.Trainer(devices='0,1', strategy='auto').fit(Model())": "error",
    "L.Trainer(strategy='ddp_notebook').fit(Model())": "error",
    "L.Trainer(devices=2, strategy=DDPStrategy(find_unused_parameters=True)).fit(Model())": "error",
    "L.Trainer(strategy=DDPStrategy(start_method='fork')).fit(Model())": "error",
    "L.Trainer(devices=-1).fit(Model())": "warning",
    "L.Trainer(devices=os.cpu_count()).fit(Model())": "warning",
    "L.Trainer(**dict(os.environ)).fit(Model())": "warning",
    "L.Fabric(devices=2).launch(train)": "error",
    "notebook_launcher(train, (), 2)": "error",
    "notebook_launcher(train)": "warning",
}
NO_RANKS = [
    "L.Trainer(devices=1).fit(Model())",
    "L.Trainer(devices=[3]).fit(Model())",
    "L.Trainer(gpus=1 if os.environ else 0).fit(Model())",
    "L.Trainer(devices=2, strategy='dp').fit(Model())",
    "notebook_launcher(train, num_processes=1)",
]
RERUNS = [
    "L.Trainer(devices=2, strategy='ddp').fit(Model())",
    "L.Trainer(devices=2, strategy=FSDPStrategy()).fit(Model())",
    "L.Fabric(devices=2).launch()",
]


def document(launch, kind="notebook"):
    return Document("train", kind, (Cell(1, "code", OPENING + launch),))


def launchers(launch, kind="notebook"):
    return [finding for finding in check_document(document(launch, kind)) if finding.rule == "unusable-launcher"]


@pytest.mark.parametrize(("launch", "severity"), NEEDS_FORK.items())
def test_a_launcher_that_forks_gets_the_reducers(launch, severity):
    [finding] = launchers(launch)
    assert (finding.severity, finding.help.cure, finding.snippet) == (severity, "reducers", launch)
    assert "jupyter_spawnsafe.enable(notebook=True)" in export_document(document(launch)).text
    assert launchers(f"%spawnsafe on\n{launch}") == []


def test_what_goes_to_the_ranks_is_checked():
    rules = {finding.rule for finding in check_document(document("L.Trainer(devices=2).fit(Model())"))}
    assert "unpicklable-lambda" in rules


@pytest.mark.parametrize("launch", NO_RANKS)
def test_one_device_needs_nothing(launch):
    assert check_document(document(launch)) == []
    script = export_document(document(launch))
    assert script.standalone and not script.warnings


@pytest.mark.parametrize("launch", RERUNS)
def test_ranks_that_rerun_the_program_need_a_script(launch):
    [finding] = launchers(f"%spawnsafe on\n{launch}")
    assert (finding.breaks, finding.help.cure) == ("kernel", "export")
    script = export_document(document(launch), "cloudpickle")
    assert "notebook=True" not in script.text
    assert any("runs this whole script again" in warning for warning in script.warnings)


def test_the_reducers_let_a_kernel_spawn_ranks():
    launch = "L.Trainer(strategy='ddp_spawn').fit(Model())"
    assert [finding.breaks for finding in launchers(launch)] == ["kernel"]
    assert launchers(f"%spawnsafe on\n{launch}") == []


def test_a_script_that_would_take_more_devices_than_the_notebook_says_so():
    notebook = document("L.Trainer().fit(Model())")
    assert check_document(notebook) == []
    [warning] = export_document(notebook).warnings
    assert "devices=1" in warning
    with_reducers = export_document(notebook, "cloudpickle")
    assert "notebook=True" in with_reducers.text and not with_reducers.warnings


def test_a_script_starts_its_ranks_as_lightning_meant():
    assert check_document(document("L.Trainer(devices=2).fit(Model())", "script")) == []
    [finding] = check_document(document("L.Trainer(strategy='ddp_fork').fit(Model())", "script"))
    assert finding.help == "start the program with `jupyter spawnsafe run`"
