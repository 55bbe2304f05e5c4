"""Histories in the notation of the presets' test vectors.

U is a user's message, A a tool call, R its result, T a reply in text and S a summary. Each block's text starts with
its name, such as `R3`, so a prompt can be read back as a list of names.
"""

from itertools import pairwise

from simulator import Kind, Role, SummaryReply
from strategies.stages.summarising import FILLER
from support import Script, call


def text(name, chars):
    return f"{name} ".ljust(chars, "x")


def history(letters, *, chars=40, result_chars=400, chars_per_token=1, thinking=(), **script):
    """A script for letters such as `UARAR`, ending in a request that sees them all. `thinking` lists such steps."""
    built, numbers = Script(**script), dict.fromkeys("UAT", 0)
    tokens, result_tokens = chars // chars_per_token, result_chars // chars_per_token
    for letter in letters.replace("R", ""):
        numbers[letter] += 1
        name = f"{letter}{numbers[letter]}"
        if letter == "U":
            built.user(text(name, chars), tokens)
        elif letter == "T":
            built.reply(text(name, chars), tokens)
        else:
            result, arguments = text(f"R{numbers['A']}", result_chars), {"command": text(name, chars)}
            spec = call(result, result_tokens, role=Role.OTHER, arguments=arguments, call_tokens=tokens)
            built.tools(spec, thinking_tokens=10 * (numbers["A"] in thinking))
    return built.reply("End.")


def names(blocks):
    """A changed block shows as `-`. Thinking and fixed filler are left out."""
    return " ".join(
        "S" if block.kind is Kind.SUMMARY else block.text.split()[0] if block.key == block.id else "-"
        for block in blocks
        if block.kind is not Kind.THINKING and block.label != FILLER
    )


def pairs(first, last):
    return " ".join(f"A{number} R{number}" for number in range(first, last + 1))


def changed_results(prompt):
    """The numbers of the results that are not as they arrived."""
    results = [block for block in prompt if block.kind is Kind.TOOL_RESULT]
    return [number for number, block in enumerate(results, 1) if block.key != block.id]


def breaks(played):
    """The requests that do not begin with the one before."""
    keys = [[block.key for block in prompt] for prompt in played.prompts]
    return [index for index, (old, new) in enumerate(pairwise(keys), 1) if new[: len(old)] != old]


def summary_rows(played):
    return [row for row in played.requests if row.kind == "summary"]


class Spy:
    """A summariser that keeps what it is shown."""

    def __init__(self, answer="s", latency_s=10.0, fails=lambda number: False):
        self.answer, self.latency_s, self.fails, self.requests = answer, latency_s, fails, []

    def summarise(self, request):
        self.requests.append(request)
        return SummaryReply(self.answer, latency_s=self.latency_s, ok=not self.fails(len(self.requests)))

    @property
    def shown(self):
        """The names in each call."""
        return [
            " ".join(
                "S" if block.kind is Kind.SUMMARY else block.text.split()[0] for block in request.blocks if block.text
            )
            for request in self.requests
        ]
