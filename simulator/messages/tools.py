"""The role, file and quoted text of a tool call, whichever agent made it."""

import json
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from simulator.messages.shell import PATCH_START, Effect, combine, command_effect, patch_effect, resolve
from simulator.messages.wire import parse_arguments
from simulator.transcript.model import Role, Tool

# Names and keys are compared in lower case without separators, so `read_file` is also `ReadFile`.
_NAMES = {
    Role.READ: "read readfile readfiles readmanyfiles readtextfile notebookread view viewfile viewimage open openfile "
    "goto scrollup scrolldown",
    Role.SEARCH: "grep glob ls list find search grepsearch searchfilecontent listdirectory listdir listfiles findfile "
    "searchdir searchfile searchfiles filesearch grepfiles codebasesearch searchcodebase rg",
    Role.SHELL: "bash sh shell shellcommand localshell containerexec exec execcommand writestdin runshellcommand "
    "executebash executecommand executeipythoncell runcommand runterminalcmd runinterminal terminal bashcommand "
    "bashoutput powershell runcommands",
    Role.EDIT: "edit editfile multiedit notebookedit replace strreplace searchreplace replaceinfile insert applypatch "
    "patch applydiff editor",
    Role.WRITE: "write writefile writetofile create createfile",
    Role.WEB: "webfetch websearch websearchcall googlewebsearch fetch browser browse webread codesearch",
    Role.TODO: "todowrite todoread writetodos updateplan tasktracker taskcreate taskupdate tasklist taskget",
    Role.PLAN: "enterplanmode exitplanmode planenter planexit",
    Role.SKILL: "skill activateskill invokeskill",
    Role.AGENT: "task agent subagent taskoutput spawnagent waitagent followuptask delegate delegatetoagent",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_EDITORS = ("strreplaceeditor", "strreplacebasededittool", "fileeditor", "texteditor")
_EDITOR_ROLES = {"view": Role.READ, "create": Role.WRITE}
_PATH_KEYS = ("filepath", "path", "absolutepath", "notebookpath", "filename", "targetfile", "file")
_OLD_TEXT_KEYS = ("oldstring", "oldstr", "oldtext", "search")
_COMMAND_KEYS = ("command", "cmd", "keystrokes", "input")
_PATCH_KEYS = ("patchtext", "patch", "input")
_FOLDER_KEYS = ("workdir", "cwd", "dirpath", "directory", "workingdirectory")
_TODO_KEYS = ("todos", "plan", "task_list")
_TODO_TEXT_KEYS = ("content", "step", "description", "title")
_SCRIPT_STRING = re.compile(r"""(\bcmd"?\s*:\s*)?("(?:[^"\\\n]|\\.)*+"|`(?:[^`\\]|\\.)*+`)""", re.DOTALL)
_SCRIPT_FOLDER = re.compile(r"""\bworkdir"?\s*:\s*"([^"\n]*)""")


def describe_tool(call_id: str, name: str, arguments: object) -> Tool:
    """A call with its role, path and quote. `arguments` is a mapping, the JSON text of one, or free text."""
    given = parse_arguments(arguments)
    effect = _effect(_plain(name), {_plain(key): value for key, value in given.items()})
    return Tool(call_id, name, effect.role, effect.path, given, effect.quote)


def todo_state(tool: Tool) -> tuple[tuple[str, str], ...]:
    """The todo list that a call sets, as a block's `state`."""
    items = next((value for key in _TODO_KEYS if isinstance(value := tool.arguments.get(key), list)), None)
    if items is None:
        return ()
    todos = [item for item in items if isinstance(item, dict)]
    return (("todo", "\n".join(f"[{_text(todo, ('status',))}] {_text(todo, _TODO_TEXT_KEYS)}" for todo in todos)),)


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.removeprefix("functions.").lower())


def _effect(name: str, arguments: dict[str, Any]) -> Effect:
    role = _ROLES.get(name, Role.OTHER)
    if name in _EDITORS:
        role = _EDITOR_ROLES.get(_text(arguments, ("command",)), Role.EDIT)
    folder = _text(arguments, _FOLDER_KEYS)
    if role is Role.SHELL:
        command = _command(arguments)
        if name == "exec" and "tools." in command:
            return combine(_script_effects(command))
        return command_effect(command, folder)
    if role is Role.EDIT and PATCH_START in (patch := _text(arguments, _PATCH_KEYS)):
        return patch_effect(patch, folder)
    if role not in (Role.READ, Role.EDIT, Role.WRITE):
        return Effect(role)
    path = _text(arguments, _PATH_KEYS)
    return Effect(role, resolve(path, folder) if path else None, _old_text(arguments) if role is Role.EDIT else "")


def _text(arguments: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((value for key in keys if isinstance(value := arguments.get(key), str) and value), "")


def _command(arguments: dict[str, Any]) -> str:
    if isinstance(commands := arguments.get("commands"), list):
        return "\n".join(map(str, commands))
    words = arguments.get("command") or arguments.get("cmd")
    if isinstance(commands := arguments.get("commands"), list):
        return "\n".join([command for command in commands if isinstance(command, str)])
    if not isinstance(words, list):
        return _text(arguments, _COMMAND_KEYS)
    words = [str(word) for word in words]
    if len(words) == 3 and words[1] in ("-c", "-lc") and words[0].endswith("sh"):
        return str(words[2])
    return " ".join(words) if words[:1] == ["apply_patch"] else shlex.join(words)


def _old_text(arguments: dict[str, Any]) -> str:
    listed = arguments.get("edits")
    edits = [edit for edit in listed if isinstance(edit, dict)] if isinstance(listed, list) else []
    spelled = [arguments, *({_plain(key): value for key, value in edit.items()} for edit in edits)]
    return "\n".join([text for edit in spelled if (text := _text(edit, _OLD_TEXT_KEYS))])


def _script_effects(script: str) -> Iterator[Effect]:
    """Codex's `exec` takes JavaScript, in which commands and patches are string literals."""
    folder = match[1] if (match := _SCRIPT_FOLDER.search(script)) else ""
    for is_command, literal in _SCRIPT_STRING.findall(script):
        if is_command:
            yield command_effect(_unescape(literal), folder)
        elif PATCH_START in literal:
            yield patch_effect(_unescape(literal), folder)


def _unescape(literal: str) -> str:
    try:
        return str(json.loads(literal)).encode(errors="replace").decode()
    except ValueError:
        return literal[1:-1]
