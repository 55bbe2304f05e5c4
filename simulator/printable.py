"""Showing names and text from users' files so that they cannot steer a terminal or pose as our own lines."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
"""Escape codes, line separators other than the newline, and the marks that change the direction of text."""


def without_controls(text: str) -> str:
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str) -> str:
    """For a name, or a sentence that holds names."""
    return without_controls(text).replace("\n", "\N{REPLACEMENT CHARACTER}")
