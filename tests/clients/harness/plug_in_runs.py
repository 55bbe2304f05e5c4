"""Long sessions in Claude Code's terminal and in pi, with or without a plug-in, against a provider that is strict."""

import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import psutil
from support.live_support import check_anthropic

from harness.clients import KEY, ClaudeCode, Pi
from harness.dialects import Reply, billed_text
from harness.ledger import tokens_in
from harness.provider import Provider, Refusal, running, summary_text

WAIT_S = 60
_TURN_COUNTER = """
let turns = 0;
export function register(on) {
  on("session.start", async ($, e, next) => (await $.fs.write(PATH, "0"), next(e)));
  on("turn.complete", async ($, e, next) => {
    const result = await next(e);
    if (!e.agentId) await $.fs.write(PATH, String(++turns));
    return result;
  });
}
"""


def signature(messages):
    """Of thinking that follows these messages."""
    said = [billed_text(message["content"]).split() for message in messages]
    return sha256(json.dumps([word for words in said for word in words]).encode()).hexdigest()[:24]


class StrictProvider(Provider):
    """Thinks before each reply. It refuses broken pairs, and thinking that follows other messages than it did."""

    def __init__(self, script):
        super().__init__(script)
        self.refusals, self.bodies, self.gaps_s = [], [], []
        self.before_summary = lambda: None
        self._answered_s = None

    def answer(self, dialect, path, body):
        if self._answered_s and "tool_result" in json.dumps(body["messages"][-2:]):
            self.gaps_s.append(time.monotonic() - self._answered_s)
        self._check(body["messages"], checks_thinking="opus-5" in body["model"])
        request = dialect.read(path, body)
        if not body.get("tools") and "title" in json.dumps(body.get("output_config")):
            with self._lock:
                entry = self.ledger.serve("title", request.model, request.pieces, request.marks)
            return dialect.events(request, Reply('{"title": "Parts"}'), entry)
        with self._lock:
            is_summary = request.is_summary or "Write only the notes" in "".join(request.pieces[-2:])
            if is_summary:
                self.before_summary()
            while not is_summary and callable(self.script[0]):
                self.script.pop(0)()
            reply = Reply(summary_text(len(self.ledger.entries))) if is_summary else self.script.pop(0)
            entry = self.ledger.serve("summary" if is_summary else "turn", request.model, request.pieces, request.marks)
            self.bodies += [] if is_summary else [body]
        if not is_summary:
            reply.thinking, reply.signature = "Weigh the parts. " * 8, signature(body["messages"])
        said = [
            reply.signature,
            reply.thinking,
            reply.text,
            reply.tool,
            reply.arguments and json.dumps(reply.arguments),
        ]
        entry.output = tokens_in(" ".join(filter(None, said)), request.model)
        self._answered_s = time.monotonic()
        return dialect.events(request, reply, entry)

    def _check(self, messages, *, checks_thinking):
        try:
            check_anthropic([message for message in messages if message["role"] != "system"])
            # If the newest thinking fits what precedes it, any earlier thinking was checked along with that.
            for place in reversed(range(len(messages) * checks_thinking)):
                content = messages[place]["content"]
                if thoughts := [block for block in content if isinstance(block, dict) and block["type"] == "thinking"]:
                    assert thoughts[0]["signature"] == signature(messages[:place]), "thinking after other messages"
                    break
        except (AssertionError, KeyError) as error:
            self.refusals.append(f"after request {len(self.ledger.entries)}: {error!r}")
            raise Refusal(repr(error)) from error


class Run:
    """What a subclass shares, whichever client it drives."""

    def __init__(self, folder, model):
        super().__init__(folder, model)
        self.project.mkdir(parents=True)
        self.shown = ""
        """All that the user has seen."""
        self._parts = 0

    def rounds(self, count, lines):
        """Replies that each say something, and print a file of this many lines."""
        self.part_lines, replies = lines, []
        for _ in range(count):
            self._parts += 1
            replies.append(self._print_part(self._parts))
            replies[-1].text = f"Part {self._parts} comes next, since the one before it was in order. " * 6
        return replies

    @contextmanager
    def serving(self):
        with running(StrictProvider([])) as self.provider:
            self.set_up(self.provider.url)
            yield self.provider

    def simulate(self, *words):
        return self._run([str(Path(sys.executable).with_name("simulate")), *words], self.provider.url)

    def write_plug_in(self, *options):
        """Returns what `simulate plugin` says of it."""
        return json.loads(self.simulate("plugin", self.name, "--out", str(self.home / "plug in"), "--json", *options))

    def type_commands(self, commands):
        for command in commands:
            self._run([self.executable, *shlex.split(command)[1:]], self.provider.url)

    def kill_python(self):
        """That of the plug-in, among the processes that this test started."""
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "simulator.plugging.serving" in process.cmdline():
                    process.kill()


class PiRun(Run, Pi):
    name = "pi"

    @property
    def executable(self):
        return self.program(".bin/pi")

    def subagent(self, replies):
        """pi has no subagents of its own. Its extensions start another pi, as this does."""
        return [self.shell(shlex.join(self.command("Help with the parts.", False))), *replies, Reply("Helped.")]

    def talk(self, turns, *options):
        """Each turn has a process of its own."""
        for number, replies in enumerate(turns):
            self.provider.script += [*replies, Reply("Done.")]
            resumes = ["--continue", *(options[-2:] if "-e" in options else ())] if number else options
            self.shown += self._run(
                [*self.command(f"Print batch {len(self.provider.bodies)}.", False), *resumes], self.provider.url
            )
            assert not self.provider.script, self.shown[-3000:]

    def read(self, path):
        return Reply(tool="read", arguments={"path": path})

    def forking(self):
        return ["--fork", str(max((self.home / self.sessions).rglob("*.jsonl")))]


class ClaudeRun(Run, ClaudeCode):
    """In a terminal, since only there can a mod start a compaction."""

    name = "claude-code"
    meanwhile = None
    """What the user types once the first turn has made the file `started`. The file `typed` then appears."""

    @property
    def executable(self):
        return self.program("@anthropic-ai/claude-code-*/claude")

    def set_up(self, url):
        super().set_up(url)
        trusted = {str(self.project): {"hasTrustDialogAccepted": True}}
        known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY]}, "projects": trusted}
        self.paste("~/.claude.json", json.dumps(known))
        self.paste("~/counter/.claude-plugin/plugin.json", '{"name": "counter"}')
        self.paste("~/counter/hooks/hooks.json", '{"modules": ["./register.js"]}')
        self.paste("~/counter/hooks/register.js", _TURN_COUNTER.replace("PATH", json.dumps(str(self.home / "turns"))))
        self.variables |= {"TERM": "xterm", "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}

    def subagent(self, replies):
        task = {"description": "Help", "prompt": "Help with the parts.", "subagent_type": "general-purpose"}
        return [Reply(tool="Agent", arguments=task), *replies, Reply("Helped.")]

    def read(self, path):
        return Reply(tool="Read", arguments={"file_path": path})

    def forking(self):
        return ["--continue", "--fork-session"]

    def talk(self, turns, *options):
        """All the turns share one process."""
        counter = self.home / "turns"
        counter.unlink(missing_ok=True)
        self._terminal, its_end = pty.openpty()
        command = [self.executable, "--model", self.model, "--permission-mode", "default", "--allowedTools", "Bash"]
        command += ["--plugin-dir", str(self.home / "counter"), *options]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
        environment, start = self.environment(self.provider.url), len(self.shown)
        process = subprocess.Popen(command, cwd=self.project, env=environment, start_new_session=True, **streams)
        try:
            self._wait(lambda: counter.exists() and "shortcuts" in self.shown[start:])
            for number, replies in enumerate(turns, 1):
                self.provider.script += [*replies, Reply("Done.")]
                self.type(f"Print batch {len(self.provider.bodies)}")
                if self.meanwhile and number == 1:
                    self._wait((self.project / "started").exists)
                    self.type(self.meanwhile)
                    self._wait(lambda: "queued" in self.shown[start:])
                    (self.project / "typed").touch()
                self._wait(lambda number=number: int(counter.read_text() or 0) >= number and not self.provider.script)
            self.type("/exit")
            self._wait(lambda: process.poll() is not None)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            os.close(self._terminal)
            os.close(its_end)

    def type(self, text):
        start = len(self.shown)
        os.write(self._terminal, text.encode())
        self._wait(lambda: text.split()[-1] in self.shown[start:])
        time.sleep(0.2)  # Or the client takes the return key for a part of pasted text.
        os.write(self._terminal, b"\r")

    def _wait(self, is_done):
        deadline_s = time.monotonic() + WAIT_S
        while not is_done():
            assert time.monotonic() < deadline_s, f"{self.provider.refusals}\n{self.shown[-3000:]}"
            if select.select([self._terminal], [], [], 0.05)[0]:
                drawn = os.read(self._terminal, 1 << 16).decode(errors="replace")
                self.shown += " ".join(re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", " ", drawn).split()) + " "
