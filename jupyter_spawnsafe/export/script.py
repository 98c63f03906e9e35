"""The way into the exporter. It runs none of the document's code."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from jupyter_spawnsafe.analysis.analyse import analyse
from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.export.plan.planner import Plan, plan_standalone, plan_with_reducers
from jupyter_spawnsafe.export.write.emit import emit
from jupyter_spawnsafe.export.write.header import header
from jupyter_spawnsafe.export.write.shadowing import shadow_warning
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.text import is_exported
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

Strategy = Literal["auto", "hoist", "cloudpickle"]
_REASONS_SHOWN = 8


class ExportError(Exception):
    """No script was made. Its text is the headline, with a line for each blocker below it."""

    def __init__(self, headline: str, blockers: Sequence[str] = ()) -> None:
        super().__init__(headline, blockers)
        self.headline = headline
        self.blockers = tuple(blockers)
        """What keeps the script from standing alone, each with its cell and line."""

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *self.blockers])


@dataclass(frozen=True)
class Script:
    text: str
    standalone: bool
    warnings: tuple[str, ...]


@deep_stack
def export_document(document: Document, strategy: Strategy = "auto") -> Script:
    if document.kind == "script" and is_exported(text := "\n".join(cell.text for cell in document.cells)):
        return Script(text.rstrip("\n") + "\n", "jupyter_spawnsafe.enable(" not in text, ())
    translation = translate(document)
    facts = analyse(translation)
    plan = plan_standalone(translation, facts)
    blockers = _blockers(translation, facts, plan)
    if blockers and strategy == "hoist":
        headline = f"{document.name} cannot be made standalone; the strategy `auto` uses the reducers for:"
        raise ExportError(headline, blockers)

    uses_reducers = strategy == "cloudpickle" or bool(blockers)
    cautions = [*(() if "saves=True" in (translation.reducer_arguments or "") else plan.warnings), *_cautions(facts)]
    remarks = []
    if blockers:
        more = [f"- and {len(blockers) - _REASONS_SHOWN} more"] if len(blockers) > _REASONS_SHOWN else []
        remarks += ["Uses the reducers, because:", *(f"- {blocker}" for blocker in blockers[:_REASONS_SHOWN]), *more]
    if cautions:
        remarks += ["May still fail or differ:", *(f"- {caution}" for caution in cautions)]
    if uses_reducers:
        plan = plan_with_reducers(translation, facts)
    body = emit(translation, plan, (translation.reducer_arguments or "") if uses_reducers else None)
    # Jupyter's export menu names the script after the notebook, and shows no log.
    if document.kind == "notebook" and (shadow := shadow_warning(body, PurePath(f"{PurePath(document.name).stem}.py"))):
        remarks.insert(0, f"Mind the name: {shadow}.")
    text = f"{header(translation, uses_reducers=uses_reducers, remarks=remarks)}\n\n{body}".rstrip("\n") + "\n"
    _compile(text, document)
    notes = [f"{note.place}: {note.message}" for note in translation.notes if note.kind != "colab"]
    reasons = [f"uses the reducers: {blocker}" for blocker in blockers if strategy == "auto"]
    return Script(text, not uses_reducers, (*reasons, *cautions, *notes))


def _blockers(translation: Translation, facts: Facts, plan: Plan) -> list[str]:
    found = sorted(plan.blockers.values(), key=lambda blocker: (blocker.site.place.cell or 0, blocker.site.place.line))
    asked = []
    if facts.enables_reducers:
        asked = [f"{facts.enables_reducers.place}: the notebook turns them on itself"]
    elif translation.reducer_arguments:
        number = next((cell.number for cell in translation.document.cells if "spawnsafe on" in cell.text), None)
        asked = [f"{f'cell {number}: ' if number else ''}`%spawnsafe on` has options that only they can honour"]
    return [*asked, *map(str, found)]


def _cautions(facts: Facts) -> list[str]:
    """What neither hoisting nor the reducers can put right."""
    remarks = [remark for remark in facts.remarks.values() if remark.kind in ("launcher", "device")]
    cautions = [f"{remark.site.place}: {remark.message}" for remark in remarks if not remark.kernel_only]
    inherited = (obj for launch in facts.launches if launch.spawns for obj in launch.inherited)
    for cls in dict.fromkeys(obj.cls for obj in inherited if obj.cls and obj not in facts.in_messages):
        for hook in cls.attrs.get("__getstate__", ()):
            if hook.site:
                cautions.append(
                    f"{hook.site.place}: a forked worker kept what this leaves out, and a spawned one will not"
                )
    for module in dict.fromkeys(module for launch in facts.launches for module in launch.modules):
        if module.noise and module.name != "__main__":
            cautions.append(f"{module.noise.place}: each worker imports `{module.name}`, and does this again")
    return cautions


def _compile(text: str, document: Document) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, document.name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line = (getattr(error, "text", None) or "").strip()
        raise ExportError(
            f"{document.name}: the script would not compile: {error}{f': {line}' if line else ''}"
        ) from None
