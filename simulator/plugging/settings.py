"""What a plug-in was written with. It hands this to the process that it starts."""

from msgspec import Struct

from simulator.plugging.claude_code import ClaudeCode
from simulator.plugging.pi import Pi
from simulator.plugging.rows import Client

CLIENTS: dict[str, Client] = {"claude-code": ClaudeCode(), "pi": Pi()}
FORMAT_VERSION = 1


class Settings(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    client: str
    strategy: str
    params: dict[str, object] = {}
    watch: bool = False
    folder: str
    """Where `simulate plugin` ran, from which a strategy's file or module is found."""
