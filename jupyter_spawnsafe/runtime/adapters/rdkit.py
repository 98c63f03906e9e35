"""RDKit's options, which live in C++, and its molecules and reactions with the properties that a pickle drops."""

from __future__ import annotations

import sys
from importlib import import_module

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls, value_setting
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OPTIONS = "DefaultPickleProperties UseLegacyStereoPerception UseLegacyRingFinding AllowNontetrahedralChirality"
_SAMPLE = "C[C@H](N)C(=O)Oc1ccc(Cl)cc1/C=C/C1CC1S(=O)(=O)[O-]"


def _reduce_with_properties(pickler: Any, obj: Any) -> Any:
    """A message keeps to the notebook's pickle option, as it does under fork."""
    if not pickler.is_snapshot:
        return NotImplemented
    options = sys.modules["rdkit.Chem.rdchem"].PropertyPickleOptions
    everything = options.AllProps | getattr(options, "CoordsAsDouble", 0)
    native = next(cls for cls in type(obj).__mro__ if cls.__name__ in ("RWMol", "Mol", "ChemicalReaction"))
    return instances.with_attributes(_make, (type(obj), native, obj.ToBinary(everything)), vars(obj))


def _make(cls: Any, native: Any, content: bytes) -> Any:
    obj = native.__new__(cls)
    native.__init__(obj, content)
    return obj


def _reduce_generator(pickler: Any, generator: Any) -> Any:
    """Reduce a generator of fingerprints, if one that is made from its description gives the same."""
    if not hasattr(generator, "ToJSON"):  # Before RDKit 2025.09.
        return NotImplemented
    description = generator.ToJSON()
    sample = sys.modules["rdkit.Chem"].MolFromSmiles(_SAMPLE)
    if _make_generator(description).GetSparseCountFingerprint(sample) != generator.GetSparseCountFingerprint(sample):
        raise TypeError("the generator's description leaves out some of its options")
    return _make_generator, (description,)


def _make_generator(description: str) -> Any:
    return import_module("rdkit.Chem.rdFingerprintGenerator").FingerprintGeneratorFromJSON(description)


def _read_logs(base: Any) -> dict[str, bool]:
    lines = (line.partition(":") for line in base.LogStatus().split())
    return {name: status == "enabled" for name, _, status in lines}


def _set_logs(base: Any, logs: dict[str, bool]) -> None:
    for name, is_enabled in logs.items():
        switch = base.EnableLog if is_enabled else base.DisableLog
        switch(name)


tables.family_reducers["rdkit.Chem.rdchem.Mol"] = _reduce_with_properties
tables.family_reducers["rdkit.Chem.rdChemReactions.ChemicalReaction"] = _reduce_with_properties
tables.reducers["rdkit.Chem.rdFingerprintGenerator.FingerprintGenerator64"] = _reduce_generator
tables.repairs["MolSupplier"] = "keep list(supplier), or keep the path and make the supplier in the worker"
tables.settings += [
    value_setting("rdkit.Chem", f"Get{name}", f"Set{name}", is_recent=True) for name in _OPTIONS.split()
]
tables.settings.append(tables.Setting("rdkit.rdBase", "which of RDKit's logs are on", _read_logs, _set_logs))
carried_calls.update(["rdkit.DisableLog", "rdkit.EnableLog"])
