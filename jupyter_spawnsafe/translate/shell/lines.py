"""Translate a shell line, or the text of a `%%bash` cell."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from jupyter_spawnsafe.syntax.editor import splice
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import comment, indent
from jupyter_spawnsafe.translate.colab.locations import ROOT_IN_TEXT
from jupyter_spawnsafe.translate.context import Context, marked_comment
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Untranslatable
from jupyter_spawnsafe.translate.shell.commands import Invocation, invocation
from jupyter_spawnsafe.translate.shell.equivalents import equivalent
from jupyter_spawnsafe.translate.shell.inspector import Inspector, Surroundings
from jupyter_spawnsafe.translate.shell.lex import Pipeline, ShellText, lex
from jupyter_spawnsafe.translate.shell.pip import pip_arguments
from jupyter_spawnsafe.translate.shell.programs import NEED_NO_TERMINAL
from jupyter_spawnsafe.translate.shell.splitting import may_split_root

_PYTHON = regex(r"(/usr(/local)?/bin/)?python(3(\.\d+)?)?")
_BUILT_IN = """
    : . [ [[ alias break case cd command continue declare echo eval exec exit export false for function let local popd
    printf pushd pwd read return select set shift source test time trap true type ulimit umask unset wait
"""
_IDLE_ENDS = regex(r"^(true *(&&|;) *)+| *(&&|;) *true$")
_LINE_LENGTH = 90
_LOGIN = regex(r"(huggingface-cli|transformers-cli|wandb|gcloud auth|hf auth|gh auth) login\b")


@dataclass
class Review:
    """What has to change in a shell text."""

    text: str
    lexed: ShellText
    installs: list[Pipeline] = field(default_factory=list)
    harmful: list[tuple[Pipeline, str]] = field(default_factory=list)
    kept: list[Pipeline] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)

    @property
    def only_installs(self) -> bool:
        names = (command.words[0].value for pipeline in self.kept for command in pipeline.commands if command.words)
        return bool(self.installs) and not self.harmful and all(name in ("cd", "true", "set") for name in names)


def review(text: str, context: Context, *, is_literal: bool = True, start: str = "") -> Review:
    """Sort the pipelines of a text, and record what it asks pip for and what it does to files.

    A text that was put together from variables is not `is_literal`, and neither is any of its paths. `start`
    is the folder that the shell is started in.
    """
    draft = context.draft
    result = Review(text, lex(text))
    around = Surroundings(draft.folder, context.resolve, draft.has_cd, bool(draft.root.own_folder), start)
    inspector = Inspector(around)
    for pipeline in result.lexed.pipelines:
        if _record_installs(pipeline, context):
            result.installs.append(pipeline)
            continue
        verdict = inspector.judge(pipeline)
        if verdict.refusal:
            result.harmful.append((pipeline, verdict.refusal))
        else:
            result.kept.append(pipeline)
            result.doubtful += verdict.doubtful
        # With a folder of its own, the document may empty it after all.
        if not verdict.refusal or (verdict.empties_root and draft.host):
            context.record(access._replace(is_literal=access.is_literal and is_literal) for access in verdict.accesses)
    if may_split_root(text, result.kept):
        context.note_root_may_split()
    return result


def shell_line(command: str, source: str, target: str, context: Context) -> list[str]:
    """The statements for `!command`, or with a `target` such as `lines = `, for taking its output."""
    found = review(context.expand(command), context)
    pipelines = found.lexed.pipelines
    if found.harmful:
        return [*context.set_aside("disarmed", found.harmful[0][1], source), *_no_output(target, context)]
    if found.only_installs or not (pipelines or target):
        return [comment(source), *_no_output(target, context)]
    if pipelines and pipelines[-1].ending == "&":
        raise Untranslatable("it starts a background process")

    takes_output = bool(target)
    if not target and context.draft.names.is_typed("_exit_code"):
        target = "_exit_code = "
    is_one_command = len(pipelines) == 1 and len(pipelines[0].commands) == 1
    if is_one_command and not target:
        call = equivalent(pipelines[0].commands[0], context)
        if call:
            return [*python_comments(found.lexed), call]

    comments = []
    text = _edited(found, context)
    if found.installs:
        comments.append(comment(source))
        text = _IDLE_ENDS.sub("", text)
    code = _quoted(text, _wrapped(text, context), found, context)
    function = context.helper("shell_output") if takes_output else _runner(found, context)
    return [*comments, *guarded(f"{target}{function}({code})", found, context)]


def _runner(found: Review, context: Context) -> str:
    """The helper that runs a line. Only some lines need a terminal of their own, whose output can be captured."""
    calls = [call for pipeline in found.kept for call in _invocations(pipeline)]
    if context.draft.redirects_output or any(_needs_a_terminal(call, context) for call in calls):
        return context.helper("run_shell")
    return context.draft.names.plain_helper("run_shell")


def _needs_a_terminal(call: Invocation, context: Context) -> bool:
    runs_pip = pip_arguments(call.program, call.values, _is_python(call, context)) is not None
    return not runs_pip and call.program not in NEED_NO_TERMINAL


def _no_output(target: str, context: Context) -> list[str]:
    """For a line that is not run: whatever reads its output later must not fail for want of the name."""
    return [f"{target}{context.helper('ShellLines')}()"] if target else []


def shell_script(text: str, first_line: int, context: Context) -> tuple[list[str], str | None, Review]:
    """For a script of several lines: comments on what is left out, and an expression for the rest, if there is any."""
    found = review(text, context)
    comments = []
    for pipeline, reason in found.harmful:
        context.note_line("disarmed", f"not run: {reason}", first_line + text.count("\n", 0, pipeline.start))
        comments += marked_comment("disarmed", reason, _source(text, pipeline))
    comments += [comment(_source(text, pipeline)) for pipeline in found.installs]
    if found.only_installs or not found.kept:
        return [*comments, *python_comments(found.lexed)], None, found
    edited = _edited(found, context)
    return comments, _quoted(edited, context.fields.block_code(context.rebase(edited)), found, context), found


def guarded(statement: str, found: Review, context: Context) -> list[str]:
    """Put a statement behind a check of the paths that it deletes, where only the run can tell."""
    if not found.doubtful:
        return [statement]
    return [f"if {deletion_check(found, context)}:", indent(statement, "    ")]


def deletion_check(found: Review, context: Context) -> str:
    """An expression that tells whether the doubtful paths may be deleted."""
    context.note("manual", "this runs only if what it deletes is inside the working folder")
    paths = ", ".join(map(context.string, dict.fromkeys(found.doubtful)))
    return f"{context.helper('may_delete')}({paths})"


def interpreter(context: Context) -> str:
    """This Python, as a word of a shell line."""
    return '"' + context.fields.mark(f"{context.module('sys')}.executable") + '"'


def python_comments(lexed: ShellText) -> list[str]:
    """The comments of a shell text, for where the text itself is not kept."""
    return [comment(FIELD.sub("...", remark[1:].strip())) for remark in lexed.comments]


def _source(text: str, pipeline: Pipeline) -> str:
    """A pipeline as typed, with its here-documents."""
    spans = [(pipeline.start, pipeline.end), *pipeline.documents]
    return "\n".join(text[start:end].rstrip() for start, end in spans)


def _invocations(pipeline: Pipeline) -> Iterator[Invocation]:
    return filter(None, map(invocation, pipeline.commands))


def _is_python(call: Invocation, context: Context) -> bool:
    value = call.word.value
    if FIELD.fullmatch(value):
        return bool(re.search(r"executable|(?i:python)", context.fields.expression(value)))
    return bool(_PYTHON.fullmatch(value))


def _record_installs(pipeline: Pipeline, context: Context) -> bool:
    """Whether a pipeline installs or removes Python packages."""
    for call in _invocations(pipeline):
        program, values = call.program, call.values
        if program == "sudo":
            program, *values = [value for value in values if value not in ("-H", "-E")] or [""]
        is_python = _is_python(call, context) or bool(_PYTHON.fullmatch(program))
        match pip_arguments(program, values, is_python):
            case ["install", *arguments]:
                resolved = [word for value in arguments for word in _resolved_words(value, context)]
                context.draft.pip_installs.append(tuple(resolved))
                return True
            case ["uninstall", *_]:
                return True
    return False


def _resolved_words(value: str, context: Context) -> list[str]:
    known = context.resolve(value)
    words = known.split() if FIELD.fullmatch(value) else [known]
    return [FIELD.sub(lambda mark: f"{{{context.fields.expression(mark[0])}}}", word) for word in words]


def _edited(found: Review, context: Context) -> str:
    """The text with `true` for each pipeline that is left out and this interpreter for `python`."""
    edits = []
    for pipeline in [*found.installs, *(pipeline for pipeline, _ in found.harmful)]:
        edits.append((pipeline.start, pipeline.end, "true"))
        edits += [(start, end, "") for start, end in pipeline.documents]
    for call in (call for pipeline in found.kept for call in _invocations(pipeline)):
        word = call.word
        if _PYTHON.fullmatch(word.value):
            edits.append((word.start, word.end, interpreter(context)))
        elif re.fullmatch(r"pip3?", word.value):
            edits.append((word.start, word.end, f"{interpreter(context)} -m pip"))
        elif FIELD.fullmatch(found.text[word.start : word.end]) and _is_python(call, context):
            edits.append((word.start, word.end, f'"{word.value}"'))
        _record_program(call, found, context)
    return splice(found.text, edits)


def _record_program(call: Invocation, found: Review, context: Context) -> None:
    for program in (*call.wrappers, call.word.value):
        is_ours = _PYTHON.fullmatch(program) or program in ("pip", "pip3", *found.lexed.functions, *_BUILT_IN.split())
        if re.fullmatch(r"[A-Za-z0-9][\w.+-]*", program) and not is_ours:
            context.draft.programs.add(program)
    if _LOGIN.match(" ".join([call.program, *call.values[:2]])):
        context.note("manual", "this asks for a login")


def _wrapped(text: str, context: Context) -> str:
    """Python for a shell line. A long one gets a line for each few options."""
    lines = [""]
    for piece in re.split(r"(?<= )(?=-|&&)", text):
        if lines[-1] and len(lines[-1] + piece) > _LINE_LENGTH:
            lines.append("")
        lines[-1] += piece
    codes = [context.string(line) for line in lines]
    if len(codes) == 1 or any(code.startswith("(") for code in codes):
        return context.string(text)
    return "".join(f"\n    {code}" for code in codes) + "\n"


def _quoted(text: str, code: str, found: Review, context: Context) -> str:
    """Guard the root folder's spaces, if the text may come to hold it."""
    draft = context.draft
    fields_may_hold_it = draft.mentions_root or draft.root.own_folder or found.doubtful
    if ROOT_IN_TEXT.search(text) or (FIELD.search(found.text) and fields_may_hold_it):
        return f"{context.helper('quote_root')}({code})"
    return code
