"""What a shell command or a patch does to files. Agents without file tools read, search and edit this way."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from simulator.transcript.model import Role

PATCH_START = "*** Begin Patch"
_MAX_COMMAND_CHARS = 4000
"""A longer command is a script, not a look at a file."""
_MAX_WRAPPERS = 3

_TOKEN = re.compile(
    r"""(?P<ignored>\#[^\n]*|\\\n|\d?>&\d|(?:2>>?\s*[^\s;|&]+)|[&\d]?>\s*/dev/null)
    |(?P<operator>&&|\|\||[;|\n&]|>>?|<<?)
    |(?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*+"|\$\([^()]*\)|\\.|[^\s;|&<>\\])++)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*+)"|\\([ '"()])""", re.DOTALL)
_HEREDOC = re.compile(r"(?<!<)<<-?[ \t]*['\"]?(\w++)['\"]?([^\n]*+).*?(?:^[ \t]*+\1\r?$|\Z)", re.DOTALL | re.MULTILINE)
_PATCH_FILE = re.compile(r"\*\*\* (Update|Add|Delete) File: *(.*)")
_ASSIGNMENT = re.compile(r"\w+=")
_NOT_ONE_FILE = re.compile(r"[*?{]|^-?$")

_SHELLS = {"bash", "sh", "zsh", "dash", "pwsh", "powershell", "powershell.exe"}
_READERS = {"cat", "head", "tail", "nl", "less", "more", "bat", "sed", "awk", "get-content"}
_SEARCHERS = {"rg", "grep", "egrep", "fgrep", "ag", "ack", "find", "fd", "ls", "tree", "select-string", "get-childitem"}
_FILTERS = {"sort", "uniq", "cut", "tr", "wc", "column"}
_SILENT = {"echo", "printf", "pwd", "true", "export", "set"}
_PREFIXES = {"sudo", "env", "command", "time", "xargs"}
_OPTIONS_WITH_VALUE = {
    "head": ("-n", "-c"),
    "tail": ("-n", "-c"),
    "nl": ("-b", "-w", "-s", "-v", "-n"),
    "awk": ("-F", "-v"),
    "bat": ("-r", "--line-range"),
    "get-content": ("-TotalCount", "-Tail", "-Encoding"),
}


class Effect(NamedTuple):
    """A call's role, the first file that it reads or changes, and the old text that it repeats."""

    role: Role
    path: str | None = None
    quote: str = ""


_RUNS_A_PROGRAM = Effect(Role.SHELL)


def patch_effect(patch: str, folder: str = "") -> Effect:
    """An `apply_patch` envelope quotes its context lines and the lines that it removes."""
    files, old_lines = [], []
    for line in patch[max(0, patch.find(PATCH_START)) :].partition("\n*** End Patch")[0].split("\n"):
        if header := _PATCH_FILE.match(line):
            files.append((header[1], header[2].strip()))
        elif line.startswith((" ", "-")):
            old_lines.append(line[1:])
    changed = [path for action, path in files if action != "Add"]
    if files and not changed:
        return Effect(Role.WRITE, resolve(files[0][1], folder))
    return Effect(Role.EDIT, resolve(changed[0], folder) if changed else None, "\n".join(old_lines))


def command_effect(command: str, folder: str = "", wrappers: int = 0) -> Effect:
    """A command line is a read, a search or an edit only if all of it is; anything else stays a shell command."""
    before, is_patch, patch = command.partition(PATCH_START)
    if is_patch and "apply_patch" in before.replace("applypatch", "apply_patch"):
        for pipeline in _pipelines(before[:_MAX_COMMAND_CHARS]):
            folder = _folder_after(pipeline[0], folder)
        return patch_effect(patch, folder)
    if "<<" in command:
        command = _HEREDOC.sub(r"\2", command)
    if len(command) > _MAX_COMMAND_CHARS or wrappers > _MAX_WRAPPERS:
        return _RUNS_A_PROGRAM
    effects = []
    for pipeline in _pipelines(command):
        if pipeline[0][0] == "cd":
            folder = _folder_after(pipeline[0], folder)
        else:
            stages = [_program_effect(words, folder, wrappers) for words in pipeline]
            effects.append(_pipeline_effect([stage for stage in stages if stage]))
    return combine(effect for effect in effects if effect)


def combine(effects: Iterable[Effect]) -> Effect:
    """What several commands in one call amount to."""
    listed = list(effects)
    quote = "\n".join([effect.quote for effect in listed if effect.quote])
    for role in (Role.SHELL, Role.EDIT, Role.WRITE, Role.READ, Role.SEARCH):
        if first := next((effect for effect in listed if effect.role is role), None):
            return first._replace(quote=quote)
    return _RUNS_A_PROGRAM


def resolve(path: str, folder: str) -> str:
    """One spelling for a file, however a call reached it."""
    if path.startswith(("~", "$")) or path[1:2] == ":":
        return path
    return posixpath.normpath(posixpath.join(folder, path))


def _pipelines(command: str) -> Iterator[list[list[str]]]:
    """Each pipeline as its programs' words. A redirection to a file becomes a `tee`."""
    pipeline: list[list[str]] = [[]]
    for token in _TOKEN.finditer(f"{command}\n"):
        if token.lastgroup == "word":
            pipeline[-1].append(_QUOTED.sub(lambda match: match[match.lastindex or 0], token[0]))
        elif token.lastgroup == "ignored" or token[0].startswith("<"):
            continue
        elif token[0] in ("|", ">", ">>"):
            pipeline.append([] if token[0] == "|" else ["tee"])
        elif programs := [words for words in pipeline if words]:
            yield programs
            pipeline = [[]]


def _folder_after(words: list[str], folder: str) -> str:
    return resolve(words[-1], folder) if words[0] == "cd" and len(words) > 1 else folder


def _pipeline_effect(stages: list[Effect]) -> Effect | None:
    """The first program supplies the text, and the others only trim or store it."""
    if any(stage.role is Role.SHELL for stage in stages):
        return _RUNS_A_PROGRAM
    changes = [stage for stage in stages if stage.role in (Role.EDIT, Role.WRITE)]
    searches = [stage for stage in stages if stage.role is Role.SEARCH]
    return next(iter(changes or searches or stages), None)


def _program_effect(words: list[str], folder: str, wrappers: int) -> Effect | None:
    """None for a program that shows nothing of its own."""
    while words and (words[0] in _PREFIXES or _ASSIGNMENT.match(words[0])):
        words = words[1:]
    if not words:
        return _RUNS_A_PROGRAM
    program, arguments = posixpath.basename(words[0]).lower(), words[1:]
    if program in _SILENT or program in _FILTERS:
        return None
    if program in _SHELLS and len(arguments) > 1 and re.fullmatch(r"-\w*c|-Command", arguments[-2]):
        return command_effect(arguments[-1], folder, wrappers + 1)
    if program == "git":
        return Effect(Role.SEARCH) if arguments[:1] in (["grep"], ["ls-files"]) else _RUNS_A_PROGRAM
    if program in _SEARCHERS:
        return _RUNS_A_PROGRAM if _find_acts(arguments) else Effect(Role.SEARCH)
    if program not in _READERS and program != "tee":
        return _RUNS_A_PROGRAM
    files = _operands(program, arguments)
    path = resolve(files[0], folder) if files and not _NOT_ONE_FILE.search(files[0]) else None
    if program == "tee":
        return Effect(Role.WRITE, path)
    if program == "sed" and any(re.match(r"-[A-Za-z]?i|--in-place", word) for word in arguments):
        return Effect(Role.EDIT, path)
    return Effect(Role.READ, path) if files else None


def _find_acts(arguments: list[str]) -> bool:
    if "-exec" in arguments[:-1]:
        return arguments[arguments.index("-exec") + 1] not in _SEARCHERS | _FILTERS
    return "-delete" in arguments


def _operands(program: str, arguments: list[str]) -> list[str]:
    has_script = program in ("sed", "awk")
    with_value = ("-e", "-f") if program == "sed" else _OPTIONS_WITH_VALUE.get(program, ())
    operands = [
        word
        for previous, word in zip(["", *arguments], arguments, strict=False)
        if word and not word.startswith("-") and previous not in with_value
    ]
    return operands[1:] if has_script and not {"-e", "-f"} & set(arguments) else operands
