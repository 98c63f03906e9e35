"""The way into the exporter: translate, analyse, plan and write. It runs none of the document's code."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from jupyter_spawnsafe.analysis.analyse import analyse
from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.facts.queries import launches_as_a_kernel
from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.export.plan.planner import Plan, plan_standalone, plan_with_reducers
from jupyter_spawnsafe.export.write.emit import emit
from jupyter_spawnsafe.export.write.header import header
from jupyter_spawnsafe.export.write.record import is_untouched, with_record
from jupyter_spawnsafe.export.write.same_arrangement import is_as_planned
from jupyter_spawnsafe.export.write.shadowing import shadow_warning
from jupyter_spawnsafe.export.write.stable_names import keep_names
from jupyter_spawnsafe.options import ReducerOptions, Strategy
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.oldest_python import oldest_python
from jupyter_spawnsafe.translate.exported import BUNDLE_NAME
from jupyter_spawnsafe.translate.reopen import reopen
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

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
    """Whether it runs without this package."""
    warnings: tuple[str, ...]


@deep_stack
def export_document(
    document: Document, strategy: Strategy = "auto", *, bundle: bool = False, earlier: str | None = None
) -> Script:
    """With `bundle`, a script that uses the reducers looks for them in a file beside it.

    `earlier` is the text of the script that this one will replace, whose generated names keep their meaning.
    Raises ExportError, or SourceError for a document that cannot be translated.
    """
    translation = translate(document, catch_errors=True)
    if not translation.is_exported:
        return _export(translation, strategy, bundle, earlier)

    given = translation.cells[0].code + "\n"
    has_reducers = "jupyter_spawnsafe.enable(" in given
    has_bundle = BUNDLE_NAME in given
    has_strategy = strategy == "auto" or has_reducers == (strategy == "cloudpickle")
    if is_untouched(given) and has_strategy and not (bundle and has_reducers and not has_bundle):
        return Script(given, standalone=not has_reducers, warnings=())
    script = _export(reopen(translation), strategy, bundle or has_bundle, earlier or given)
    return replace(script, text=given) if is_as_planned(given, script.text) else script


def _export(translation: Translation, strategy: Strategy, bundle: bool, earlier: str | None) -> Script:
    document = translation.document
    facts = analyse(translation)
    plan = plan_standalone(translation, facts)
    blockers = _blockers(translation, facts, plan)
    if blockers and strategy == "hoist":
        headline = f"{document.name} cannot be made standalone; the strategy `auto` uses the reducers for:"
        if plan.unsendable:
            headline = f"{document.name} cannot be made standalone, and the reducers cannot send all of it either:"
        raise ExportError(headline, blockers)
    uses_reducers = strategy == "cloudpickle" or bool(blockers)
    cautions = list(_cautions(translation, facts, plan, uses_reducers=uses_reducers))

    options = None
    if uses_reducers:
        options = translation.reducer_options or ReducerOptions()
        plan = plan_with_reducers(translation, facts)
    body = emit(translation, plan, options, bundle=bundle and uses_reducers)
    _check_that_it_compiles(body, document)
    body, meanings, name_warnings = keep_names(body, plan.names, earlier)
    remarks = _header_remarks(document, body, blockers, cautions)
    head = header(translation, python=oldest_python(body), uses_reducers=uses_reducers, remarks=remarks, bundle=bundle)
    text = with_record(f"{head}\n\n{body}".rstrip("\n") + "\n", meanings)

    reasons = [f"uses the reducers: {blocker}" for blocker in blockers if strategy == "auto"]
    notes = [f"{note.place}: {note.message}" for note in translation.notes if note.kind != "colab"]
    return Script(text, standalone=not uses_reducers, warnings=(*reasons, *cautions, *name_warnings, *notes))


def _blockers(translation: Translation, facts: Facts, plan: Plan) -> list[str]:
    """Why the script cannot stand alone, in the order of the document."""
    found = sorted(plan.blockers.values(), key=lambda blocker: (blocker.site.place.cell or 0, blocker.site.place.line))
    blockers = [str(blocker) for blocker in found]
    if facts.enables_reducers:
        blockers.insert(0, f"{facts.enables_reducers.place}: the notebook turns them on itself")
    elif translation.reducer_options and translation.reducer_options.keywords():
        reason = "`%spawnsafe on` has options that only they can honour"
        number = next((cell.number for cell in translation.document.cells if "spawnsafe on" in cell.text), None)
        blockers.insert(0, f"cell {number}: {reason}" if number else reason)
    return blockers


def _cautions(translation: Translation, facts: Facts, plan: Plan, *, uses_reducers: bool) -> Iterator[str]:
    """What neither hoisting nor the reducers can put right."""
    if not (translation.reducer_options and translation.reducer_options.saves):
        yield from plan.failing_saves
    yield from plan.unsendable
    for remark in facts.remarks.values():
        if remark.kind in ("asks-for-fork", "device"):
            yield f"{remark.site.place}: {remark.message}"
        elif remark.kind == "needs-a-script" and translation.document.kind != "script":
            yield f"{remark.site.place}: each rank runs this whole script again, with all that it prints and writes"
        elif remark.kind == "any-devices" and not (uses_reducers and launches_as_a_kernel(facts)):
            yield f"{remark.site.place}: {remark.message}"

    inherited = [obj for launch in facts.launches if launch.spawns for obj in launch.inherited]
    classes = dict.fromkeys(obj.cls for obj in inherited if obj.cls and obj not in facts.in_messages)
    for cls in classes:
        for hook in cls.attrs.get("__getstate__", ()):
            if hook.site:
                yield f"{hook.site.place}: a forked worker kept what this leaves out, and a spawned one will not"


def _header_remarks(document: Document, body: str, blockers: list[str], cautions: list[str]) -> list[str]:
    remarks = []
    if document.kind == "notebook":
        # Jupyter's export menu names the script after the notebook, and shows no log.
        warning = shadow_warning(body, PurePath(f"{PurePath(document.name).stem}.py"))
        if warning:
            remarks.append(f"Mind the name: {warning}.")
    if blockers:
        remarks.append("Uses the reducers, because:")
        remarks += [f"- {blocker}" for blocker in blockers[:_REASONS_SHOWN]]
    if len(blockers) > _REASONS_SHOWN:
        remarks.append(f"- and {len(blockers) - _REASONS_SHOWN} more")
    if cautions:
        remarks.append("May still fail or differ:")
        remarks += [f"- {caution}" for caution in cautions]
    return remarks


def _check_that_it_compiles(text: str, document: Document) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, document.name, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        message = f"{document.name}: the script would not compile: {error}"
        line = (getattr(error, "text", None) or "").strip()
        if line:
            message += f": {line}"
        raise ExportError(message) from None
