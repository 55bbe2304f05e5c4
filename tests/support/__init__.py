"""Hand-sized sessions, and replays of them in this process."""

import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from simulator import Block, Conversation, Input, Kind, Role, Session, Step, Tool
from simulator.loss.needs import index_needs
from simulator.providers.prices import PriceBook
from simulator.replay.driver import replay
from simulator.replay.environment import Environment
from simulator.replay.probes import Probe
from simulator.running.configuration import configure
from simulator.transcript.model import UNSIZED
from simulator.transcript.sizing import size_session

ROOT = Path(__file__).parents[2]
MODEL = "claude-sonnet-4-6"  # $3 in, $15 out, $0.30 read, $3.75 written for 5 minutes; 3 bytes a token.


class Script:
    """Builds one conversation. Sizes are exact where given, and estimated from the text otherwise."""

    def __init__(self, prefix_tokens=2000, *, model=MODEL, window=200_000, ttl_s=300.0):
        self.model, self.window, self.ttl_s = model, window, ttl_s
        self.steps, self._events, self._ids = [], [], count()
        self.prefix = (self.block(Kind.PREFIX, "", prefix_tokens),) if prefix_tokens else ()

    def block(self, kind, text, tokens=None, **fields):
        block_id = next(self._ids)
        fields.setdefault("round", len(self.steps) - 1)
        return Block(block_id, block_id, kind, text, UNSIZED if tokens is None else tokens, **fields)

    def event(self, event):
        self._events.append(event)
        return self

    def user(self, text="Please carry on.", tokens=100, *, after_s=0.0, kind=Kind.USER, **fields):
        return self.event(Input((self.block(kind, text, tokens, **fields),), delay_s=after_s))

    def reply(self, text="Done.", tokens=100, *, thinking_tokens=0, **step):
        """A request answered with text alone, which ends the turn."""
        index = len(self.steps)
        return self._step([self.block(Kind.ASSISTANT, text, tokens, round=index)], [], [], thinking_tokens, step)

    def tools(self, *calls, thinking_tokens=0, **step):
        """A request answered with calls, each made by `call`."""
        index, reply, results = len(self.steps), [], []
        for number, spec in enumerate(calls):
            role = spec["role"]
            arguments = spec["arguments"] or ({"file_path": spec["path"]} if spec["path"] else {})
            tool = Tool(
                f"call-{index}-{number}", spec["name"] or role.value, role, spec["path"], arguments, spec["quote"]
            )
            text = "\n".join([*map(str, arguments.values()), spec["quote"]]).strip()
            reply.append(self.block(Kind.TOOL_CALL, text, spec["call_tokens"], round=index, tool=tool))
            results.append(
                self.block(Kind.TOOL_RESULT, spec["text"], spec["tokens"], round=index, tool=tool, **spec["fields"])
            )
        return self._step(reply, results, [spec["takes_s"] for spec in calls], thinking_tokens, step)

    def session(self):
        conversation = Conversation(steps=self.steps, prefix=self.prefix, ending=tuple(self._events))
        session = Session(id="script", conversations=[conversation], window_tokens=self.window)
        size_session(session, "estimate")
        index_needs(conversation)
        return session

    def _step(self, reply, results, delays_s, thinking_tokens, fields):
        if thinking_tokens:
            reply.insert(0, self.block(Kind.THINKING, "", thinking_tokens, round=len(self.steps)))
        fields = {"model": self.model, "ttl_s": self.ttl_s, "latency_s": 5.0, "first_token_s": 1.0} | fields
        self.steps.append(
            Step(
                events=tuple(self._events),
                reply=tuple(reply),
                results=tuple(results),
                result_delays_s=tuple(delays_s),
                **fields,
            )
        )
        self._events = []
        return self


def call(
    text="output",
    tokens=None,
    *,
    role=Role.SHELL,
    name="",
    path=None,
    quote="",
    arguments=None,
    call_tokens=50,
    takes_s=1.0,
    **fields,
):
    """One call and its result, for `Script.tools`. Other keywords are fields of the result block."""
    return dict(locals())


class Prompts(Probe):
    """Keeps the blocks of every request."""

    def on_request(self, watched, row, prompt, shared_blocks):
        self.rows.append((row, list(prompt)))


def play(script, strategy="default", params=None, **options):
    """Replay a script or a session. The result has `requests`, `compactions` and `needs` as lists of rows,
    `turns` (the requests of that kind), `prompts` (each turn's blocks after the prefix) and `sent` (all, with rows).
    """
    session = script.session() if isinstance(script, Script) else script
    (configuration,) = configure(strategy, params, options)
    settings, probe = configuration.settings, Prompts()
    played = Environment(session, settings, PriceBook(settings.price_date, settings.prices), [probe])
    replay(played, configuration.strategy, configuration.name)
    played.sent = probe.rows
    played.turns = [row for row in played.requests if row.kind == "turn"]
    played.prompts = [
        [b for b in blocks if b.kind is not Kind.PREFIX] for row, blocks in probe.rows if row.kind == "turn"
    ]
    return played


def simulate(*arguments, cwd=None, **environment):
    """Run the command in a process of its own."""
    command = [str(Path(sys.executable).with_name("simulate")), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, check=False)


def same_tables(one, other):
    """Whether two results hold the same rows in the same order."""
    names = set(one.table_names)
    return names == set(other.table_names) and all(one.table(name).equals(other.table(name)) for name in names)


def wait_until(condition, limit_s=60):
    """For what another process does. The limit only keeps a failure from hanging."""
    deadline_s = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return value
