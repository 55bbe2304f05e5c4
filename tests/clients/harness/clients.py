"""How to point each client at the mock, run a turn, and find its files."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from harness.dialects import Reply
from harness.ledger import Ledger
from harness.provider import serving

KEY = "dummy-key"
TURN_TIMEOUT_S = 600


@dataclass
class Recording:
    ledger: Ledger
    sessions: Path
    """The folder that the client wrote its sessions to."""


class Client:
    """One run, in a home of its own."""

    sessions: str
    optional_package = None
    """Set for a client that takes too long to install for every run."""
    part_lines = 350
    """Of 80 bytes each: the client passes a result of this size on whole."""

    def __init__(self, folder, model):
        self.model = model
        self.home, self.project = folder / "home", folder / "project"
        self.modules = Path(os.environ["CLIENTS_FOLDER"], "node_modules")
        self.variables = {}
        if self.optional_package and not (self.modules / self.optional_package).exists():
            pytest.skip(f"`ALL_CLIENTS=1 make test-clients` also installs {self.optional_package}")

    def record(self, rounds_by_turn, pasted=None):
        """Print one file in each round. `pasted` holds lines to put in the user's files, by their name."""
        self.project.mkdir(parents=True)
        script = []
        for rounds in rounds_by_turn:
            script += [self._print_part(len(script) + number) for number in range(rounds)]
            script.append(self.last_reply())
        with serving(script) as provider:
            self.set_up(provider.url)
            for name, lines in (pasted or {}).items():
                self.paste(name, lines)
            for turn in range(len(rounds_by_turn)):
                output = self._run(self.command(f"Print batch {turn} of the parts.", turn > 0), provider.url)
            assert not provider.script, f"the client stopped early:\n{output[-3000:]}"
        return Recording(provider.ledger, self.home / self.sessions)

    def paste(self, name, lines):
        """As a user would: JSON is merged, and other lines go on top."""
        assert name.startswith("~/"), "only files in the scratch home are written"
        path = self.home / name.removeprefix("~/")
        path.parent.mkdir(parents=True, exist_ok=True)
        old = path.read_text() if path.exists() else ""
        if path.suffix == ".json":
            path.write_text(json.dumps(_merged(json.loads(old or "{}"), json.loads(lines))))
        else:
            path.write_text(f"{lines}\n{old}")

    def last_reply(self):
        return Reply("Done.")

    def program(self, pattern):
        return str(min(self.modules.glob(pattern)))

    def _print_part(self, number):
        # Claude Code judges words to be fewer tokens than the mock does, and a run of letters to be more.
        lines = (
            f"item {number} {line} holds the value that it was given: ".ljust(79, "abcdefgh"[line % 8])
            for line in range(self.part_lines)
        )
        (self.project / f"part_{number}.txt").write_text("\n".join(lines) + "\n")
        return self.shell(f"cat part_{number}.txt")

    def environment(self, url):
        return {
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "PATH": os.pathsep.join([os.environ["CLIENTS_NODE_FOLDER"], "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
            "DO_NOT_TRACK": "1",
            # The mock refuses to be a proxy, which holds the client in where there is no network namespace.
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), url),
            "NO_PROXY": "127.0.0.1",
            **self.variables,
        }

    def _run(self, command, url):
        environment = self.environment(url)
        launch = ["sh", "-c", '[ -f ~/.profile ] && . ~/.profile; exec "$@"', "sh", *command]
        # A file, since a helper process that outlives the client would hold a pipe open.
        with TemporaryFile() as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(launch, cwd=self.project, env=environment, start_new_session=True, **streams)
            try:
                status = process.wait(TURN_TIMEOUT_S)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            log.seek(0)
            output = log.read().decode(errors="replace")
        assert status == 0, f"the client exited with {status}:\n{output[-3000:]}"
        return output


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


class ClaudeCode(Client):
    sessions = ".claude/projects"

    def set_up(self, url):
        self.home.mkdir()
        self.variables |= {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "SHELL": "/bin/bash",
        }

    def command(self, text, resumes):
        options = ["--model", self.model, "--permission-mode", "default", "--allowedTools", "Bash"]
        return [self.program("@anthropic-ai/claude-code-*/claude"), "-p", text, *options, *["--continue"] * resumes]

    def shell(self, command):
        return Reply(tool="Bash", arguments={"command": command})


class Codex(Client):
    """On the built-in provider, which compacts remotely."""

    sessions = ".codex/sessions"

    def set_up(self, url):
        self.variables["CODEX_API_KEY"] = KEY
        quiet = ("analytics.enabled", "check_for_update_on_startup", "features.enable_request_compression")
        lines = [f'model = "{self.model}"', *(f"{name} = false" for name in quiet), self.provider(url)]
        self.paste("~/.codex/config.toml", "\n".join(lines))

    def provider(self, url):
        return f'openai_base_url = "{url}/v1"'

    def command(self, text, resumes):
        options = ["--skip-git-repo-check", "--sandbox", "danger-full-access"]
        return [self.program(".bin/codex"), "exec", *options, *["resume", "--last"] * resumes, text]

    def shell(self, command):
        return Reply(tool="exec_command", arguments={"cmd": command, "login": False})


class CodexElsewhere(Codex):
    """On a custom provider, which gets the local summary call."""

    def provider(self, url):
        table = f'name = "mock"\nbase_url = "{url}/v1"\nenv_key = "CODEX_API_KEY"\nwire_api = "responses"'
        return f'model_provider = "mock"\n[model_providers.mock]\n{table}'


class GeminiCli(Client):
    sessions = ".gemini/tmp"

    def set_up(self, url):
        self.variables |= {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            # It lists its skills in the order that they happen to load, so one resume in ten would lose the cache.
            "skills": {"enabled": False},
        }
        self.paste("~/.gemini/settings.json", json.dumps(settings))

    def command(self, text, resumes):
        options = ["--yolo", "--model", self.model, *["--resume", "latest"] * resumes]
        return [self.program(".bin/gemini"), "-p", text, *options]

    def shell(self, command):
        return Reply(tool="run_shell_command", arguments={"command": command})


class OpenCode(Client):
    sessions = ".local/share/opencode"

    def set_up(self, url):
        switches = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")
        self.variables |= {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
        settings = {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}}}
        self.paste("~/.config/opencode/opencode.json", json.dumps(settings))

    def command(self, text, resumes):
        options = ["--title", "Parts", "--model", f"anthropic/{self.model}", *["--continue"] * resumes]
        return [self.program("opencode-*/bin/opencode"), "run", text, *options]

    def shell(self, command):
        return Reply(tool="bash", arguments={"command": command, "description": "Print a part"})


class Pi(Client):
    sessions = ".pi/agent/sessions"

    def set_up(self, url):
        self.variables |= {"ANTHROPIC_API_KEY": KEY, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
        self.paste("~/.pi/agent/models.json", json.dumps({"providers": {"anthropic": {"baseUrl": url}}}))

    def command(self, text, resumes):
        return [self.program(".bin/pi"), "-p", text, "--model", f"anthropic/{self.model}", *["--continue"] * resumes]

    def shell(self, command):
        return Reply(tool="bash", arguments={"command": command})


class OpenCode2(OpenCode):
    optional_package = "@opencode/cli"

    def command(self, text, resumes):
        options = ["--standalone", "--auto", "--title", "Parts", "--model", f"anthropic/{self.model}"]
        return [self.program("@opencode/cli-*/bin/opencode"), "run", *options, *["--continue"] * resumes, text]

    def shell(self, command):
        return Reply(tool="shell", arguments={"command": command})


class CopilotCli(Client):
    sessions = ".copilot"
    part_lines = 200

    def set_up(self, url):
        self.home.mkdir()
        self.variables |= {
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": "64000",
            "COPILOT_MODEL": self.model,
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "SHELL": "/bin/bash",
        }

    def command(self, text, resumes):
        return [self.program("@github/copilot-*/copilot"), "-p", text, "--allow-all", *["--continue"] * resumes]

    def shell(self, command):
        return Reply(tool="bash", arguments={"command": command, "description": "Print a part"})


class ClineCli(Client):
    optional_package = "cline"
    sessions = ".cline/data/sessions"

    def set_up(self, url):
        self.home.mkdir()
        options = ["--provider", "anthropic", "--apikey", KEY, "--modelid", self.model]
        self._run([self.program("@cline/cli-*/bin/cline"), "auth", *options], url)
        settings = {"providers": {"anthropic": {"settings": {"baseUrl": f"{url}/v1", "contextWindow": 40_000}}}}
        self.paste("~/.cline/data/settings/providers.json", json.dumps(settings))

    def command(self, text, resumes):
        return [self.program("@cline/cli-*/bin/cline"), "--provider", "anthropic", "--model", self.model, text]

    def shell(self, command):
        return Reply(tool="run_commands", arguments={"commands": [command]})

    def last_reply(self):
        return Reply(tool="submit_and_exit", arguments={"summary": "All the parts were printed.", "verified": True})


class QwenCode(Client):
    sessions = ".qwen/projects"
    part_lines = 200

    def set_up(self, url):
        self.variables |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_MODEL": self.model}
        settings = {
            "security": {"auth": {"selectedType": "anthropic"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "memory": {"enableManagedAutoMemory": False},
            "model": {"generationConfig": {"contextWindowSize": 110_000}},
        }
        self.paste("~/.qwen/settings.json", json.dumps(settings))

    def command(self, text, resumes):
        return [self.program(".bin/qwen"), "--yolo", *["--continue"] * resumes, text]

    def shell(self, command):
        return Reply(tool="run_shell_command", arguments={"command": command})


class OpenClaw(Client):
    optional_package = "openclaw"
    sessions = ".openclaw/agents"
    part_lines = 150

    def set_up(self, url):
        model = {"id": self.model, "name": self.model, "contextWindow": 64_000, "maxTokens": 8000}
        provider = {"baseUrl": url, "apiKey": KEY, "api": "anthropic-messages", "models": [model]}
        agent = {"model": f"anthropic/{self.model}", "workspace": str(self.project), "skipBootstrap": True}
        settings = {
            "models": {"providers": {"anthropic": provider}},
            "agents": {"defaults": agent | {"compaction": {"memoryFlush": {"enabled": False}}}},
            "tools": {"allow": ["exec"]},
            "plugins": {"enabled": False},
            "update": {"checkOnStart": False},
        }
        self.paste("~/.openclaw/openclaw.json", json.dumps(settings))

    def command(self, text, resumes):
        return [self.program(".bin/openclaw"), "agent", "--local", "--agent", "main", "--message", text]

    def shell(self, command):
        return Reply(tool="exec", arguments={"command": command})
