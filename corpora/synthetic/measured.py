"""What public Claude Code sessions look like. docs/sessions.md gives the method."""

from corpora.synthetic.stable_random import Quantiles, Weights


def _spread(*values: float) -> Quantiles:
    return Quantiles(dict(zip((0, 0.1, 0.5, 0.9, 0.99, 1), values, strict=True)))


TOOL_MIX = {
    "shell": 39.0,
    "read": 21.0,
    "edit": 19.0,
    "search": 7.0,
    "todo": 7.0,
    "write": 2.0,
    "agent": 2.0,
    "web": 0.4,
}
SUBAGENT_TOOL_MIX = {"shell": 25.0, "read": 50.0, "search": 25.0}
CALLS_PER_ROUND = Weights({1: 90.3, 2: 6.3, 3: 2.1, 4: 0.7, 5: 0.3, 6: 0.2, 8: 0.1, 12: 0.05, 17: 0.05})
REQUESTS_PER_TURN = 14
SUBAGENT_REQUESTS = [2, 14]
REREAD_SHARE = 0.49
THINKING_SHARE = 0.42
REMARK_SHARE = 0.44
"""Of replies that call a tool, those that also say something."""
SCRIPT_SHARE = 0.12
ERROR_SHARE = 0.1
"""Of shell commands: those that are a script of many lines, and those that fail."""
ECHO_SHARE = 0.08
"""Of edits, those whose result repeats the new lines."""
REMINDER_SHARE = 0.12
"""Of requests, those before which the client attaches some text."""
CHARS_PER_CALL = 3500
"""About the mean text of a call, its result and its share of the talk."""

MOST_READ_CHARS = 75_000
"""The client refuses a longer read, so no scale goes past this."""
READ_CHARS = _spread(150, 570, 2122, 19_000, 44_664, MOST_READ_CHARS)
SHELL_CHARS = _spread(5, 31, 314, 3500, 11_847, 30_000)
SEARCH_CHARS = _spread(15, 60, 381, 3000, 15_003, 20_000)
WEB_CHARS = _spread(100, 320, 1675, 14_000, 60_000, 70_000)
WRITE_CHARS = _spread(200, 600, 3400, 11_000, 21_000, 30_000)
REPORT_CHARS = _spread(300, 540, 1100, 12_000, 18_000, 24_000)
USER_CHARS = _spread(5, 17, 83, 1035, 5200, 9000)
ANSWER_CHARS = _spread(40, 150, 700, 2500, 5000, 8000)
QUOTED_LINES = _spread(1, 3, 12, 42, 90, 130)
REMINDER_CHARS = _spread(20, 60, 245, 7000, 27_000, 40_000)
THINKING_TOKENS = _spread(10, 28, 136, 1200, 4400, 9000)

RESULTS_BACK = Quantiles({0: 1, 0.5: 2.2, 0.57: 3, 0.77: 10, 0.87: 20, 0.97: 80, 1: 300})
"""How far back the result that an edit quotes lies."""

PAUSE_S = Quantiles({0: 4, 0.1: 15, 0.5: 134, 0.72: 300, 0.943: 3600, 0.99: 41_000, 1: 90_000})
LATENCY_S = _spread(1.5, 3.1, 5.5, 18.5, 62, 150)
SHELL_S = _spread(0.02, 0.1, 1.5, 29, 450, 600)
WEB_S = _spread(1, 2, 12, 60, 200, 300)
