"""`simulator.plugin`"""

import json
import shlex
import sys
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypedDict

import msgspec

import simulator
from simulator.core.guest import make_guest
from simulator.errors import UsageError
from simulator.keeping import places
from simulator.outputs import PathLike, user_path, write_file
from simulator.plugging.settings import CLIENTS, Settings

NAME = "compaction-workbench"
_DESCRIPTION = "Cuts a conversation's history by a strategy that compaction-workbench can replay."
_MARK = "// Written by `simulate plugin`. To change it, run that command again.\n"


class PlugIn(TypedDict):
    """A plug-in that was written, and the client's own commands for it."""

    folder: str
    title: str
    strategy: str
    has_replaced: bool
    """The folder held an earlier one, which a client may have loaded."""
    try_once: str
    install: list[str]
    remove: list[str]
    saved_in: str
    """The folder that holds what it cuts, and the list of its cuts."""
    reproduce: list[str]
    """The options of `simulate` that replay it."""


def plugin(
    client: str,
    out: PathLike,
    *,
    strategy: str = "adaptive",
    params: Mapping[str, Any] | None = None,
    watch: bool = False,
) -> PlugIn:
    """Write a plug-in that runs a strategy inside a client. No setting of the client is changed.

    Args:
        client: `claude-code` or `pi`.
        out: A folder that is new, empty, or holds an earlier plug-in for this client.
        strategy: The name of a strategy that can run live, or `file.py:name`.
        params: The strategy's parameters, by dotted name.
        watch: Change nothing, and only record what would have been cut.
    """
    if client not in CLIENTS:
        raise UsageError(f"There are plug-ins only for {' and '.join(CLIENTS)}, and not for '{client}'.")
    if not isinstance(strategy, str):
        raise UsageError("A plug-in loads its strategy in a process of its own, so name it, as in 'file.py:name'.")
    params = dict(params or {})
    name, folder = make_guest(strategy, params).name, user_path(out)
    settings = Settings(client=client, strategy=strategy, params=params, watch=watch, folder=str(Path.cwd()))
    try:
        texts = _files(settings)
    except TypeError as error:
        raise UsageError(f"A plug-in's parameters must be numbers, text or lists of them: {error}.") from None
    _check_ours(folder, marked_path := next(iter(texts)))
    has_replaced = (folder / marked_path).exists()
    for path, text in texts.items():
        write_file(folder / path, text, None)
    quoted = shlex.quote(str(folder))
    if client == "pi":
        try_once, install, remove = f"pi -e {quoted}", [f"pi install {quoted}"], [f"pi remove {quoted}"]
    else:
        try_once, remove = f"claude --plugin-dir {quoted}", [f"claude plugin marketplace remove {NAME}"]
        install = [f"claude plugin marketplace add {quoted}", f"claude plugin install {NAME}@{NAME}"]
    reproduce = ["--client", client, "--strategy", "client", "--set", f"setting.plugin={strategy}"]
    if params:
        reproduce += ["--set", "setting.plugin_params=" + ",".join([f"{key}={one}" for key, one in params.items()])]
    return PlugIn(
        folder=str(folder),
        title=CLIENTS[client].title,
        strategy=name,
        has_replaced=has_replaced,
        try_once=try_once,
        install=install,
        remove=remove,
        saved_in=str(places.plug_in_folder()),
        reproduce=reproduce,
    )


def _files(settings: Settings) -> dict[str, str]:
    """By path in the plug-in's folder. The first shows that the folder is ours."""
    server = msgspec.to_builtins(settings) | {"python": sys.executable}
    values = f"{_MARK}export default {_json({'server': server, 'savedIn': str(places.plug_in_folder())}).strip()};\n"
    about = {"name": NAME, "version": simulator.__version__, "description": _DESCRIPTION}
    if settings.client == "pi":
        package = about | {"private": True, "type": "module", "pi": {"extensions": ["./index.js"]}}
        code = {"settings.js": values, "bridge.js": _template("bridge.js"), "index.js": _template("pi.js")}
        return code | {"package.json": _json(package)}
    market = {"name": NAME, "owner": {"name": NAME}, "description": _DESCRIPTION, "plugins": [about | {"source": "./"}]}
    return {
        "hooks/settings.js": values,
        "hooks/bridge.js": _template("bridge.js"),
        "hooks/register.js": _template("claude_code.js"),
        "hooks/hooks.json": _json({"modules": ["./register.js"]}),
        ".claude-plugin/plugin.json": _json(about | {"author": {"name": NAME}}),
        ".claude-plugin/marketplace.json": _json(market),
    }


def _check_ours(folder: Path, marked_path: str) -> None:
    try:
        is_free = not folder.exists() or not any(folder.iterdir())
        is_ours = is_free or (folder / marked_path).read_bytes().startswith(_MARK.encode())
    except OSError:
        is_ours = False
    if not is_ours:
        raise UsageError(f"{folder} holds something other than a plug-in of ours for this client; name a new folder.")


def _template(name: str) -> str:
    return (files("simulator.plugging") / "templates" / name).read_text(encoding="utf-8")


def _json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"
