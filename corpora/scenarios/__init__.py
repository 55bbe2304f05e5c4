"""The bundled scenarios, which a command replays when it is given no path."""

from pathlib import Path

FOLDER = Path(__file__).with_name("bundled")
