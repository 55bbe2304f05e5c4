"""Plain filters of tool output, which need no package. They leave file reads alone, since edits must quote those.

simulate corpus/ --filter examples/savers/plain.py:tidy
"""

import re
from itertools import groupby

COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def tidy(text, call):
    """Removes colour codes, and writes a repeated line once."""
    if call.role == "read":
        return text
    lines = []
    for line, repeats in groupby(COLOUR.sub("", text).split("\n")):
        count = len(list(repeats))
        lines += [f"{line} [{count} times]"] if count > 2 and line.strip() else [line] * count
    return "\n".join(lines)


def head_and_tail(text, call, keep=50):
    """Keeps the first and the last lines of a command's output."""
    lines = text.split("\n")
    if call.role != "shell" or len(lines) <= 2 * keep + 1:
        return text
    return "\n".join([*lines[:keep], f"[{len(lines) - 2 * keep} lines removed]", *lines[-keep:]])
