"""An invented agent, which writes script steps with the measured distributions."""

from collections.abc import Iterator

from msgspec.structs import replace

from corpora.synthetic import measured, text
from corpora.synthetic.project import Project
from corpora.synthetic.script import Attachment, Call, Generate, ScriptStep, Subagent, bounds
from corpora.synthetic.stable_random import StableRandom, Weights

_TASKS_IN_A_LIST = (3, 6)


class Agent:
    """Keeps its project and todo list through all the generated stretches of one conversation."""

    def __init__(self, chance: StableRandom) -> None:
        self._chance = chance
        self._project = Project(chance)
        self._tasks: list[str] = []
        self._tasks_done = 0
        self._has_started = False

    def work(self, opening: ScriptStep, generate: Generate) -> Iterator[ScriptStep]:
        """Whole turns. The first request gets what `opening` brings, and a user's message if that has none."""
        chance, mix = self._chance, Weights(generate.tool_mix)
        requests = chance.between(*bounds(generate.requests))
        starts_turn = True
        for number in range(requests):
            step = ScriptStep() if number else replace(opening, generate=None)
            if starts_turn and not (step.user or step.user_chars):
                step.user = text.phrase(chance, text.REQUESTS)
                step.user_chars = int(chance.draw(measured.USER_CHARS))
                if self._has_started and not step.pause_s:
                    step.pause_s = chance.draw(measured.PAUSE_S) * generate.pause_scale
            self._has_started = True
            starts_turn = number == requests - 1 or chance.happens(1 / generate.requests_per_turn)
            if number and chance.happens(measured.REMINDER_SHARE):
                step.attachment = [Attachment(label="reminder", chars=int(chance.draw(measured.REMINDER_CHARS)))]
            step.latency_s = chance.draw(measured.LATENCY_S)
            if chance.happens(measured.THINKING_SHARE):
                step.thinking_tokens = int(chance.draw(measured.THINKING_TOKENS))
            if starts_turn or chance.happens(measured.REMARK_SHARE):
                step.say = text.phrase(chance, text.REMARKS)
            if starts_turn:
                step.say_chars = int(chance.draw(measured.ANSWER_CHARS))
            else:
                step.call = [self._call(chance.choose(mix), generate) for _ in range(self._width(generate))]
                self._project.end_round(len(step.call))
            yield step

    def _width(self, generate: Generate) -> int:
        if generate.calls_per_round is None:
            return self._chance.choose(measured.CALLS_PER_ROUND)
        return self._chance.between(*bounds(generate.calls_per_round))

    def _call(self, kind: str, generate: Generate) -> Call:
        project, scale = self._project, generate.result_scale
        match kind:
            case "shell":
                return project.shell(scale)
            case "search":
                return project.search(scale)
            case "write":
                return project.write()
            case "todo":
                return self._update_tasks()
            case "agent":
                return self._delegate(generate)
            case "web":
                return self._fetch(scale)
            case "edit" if edit := project.edit():
                return edit
        return project.read(scale, generate.reread_share)

    def _update_tasks(self) -> Call:
        chance = self._chance
        self._tasks_done += 1
        if self._tasks_done > len(self._tasks):
            self._tasks = [text.phrase(chance, text.TASKS) for _ in range(chance.between(*_TASKS_IN_A_LIST))]
            self._tasks_done = 0
        todos = [
            {"content": task, "status": "completed" if number < self._tasks_done else "pending"}
            for number, task in enumerate(self._tasks)
        ]
        return Call(tool="TodoWrite", arguments={"todos": todos}, result="The list is updated.", takes_s=0.0)

    def _delegate(self, generate: Generate) -> Call:
        chance = self._chance
        exploration = Generate(
            requests=measured.SUBAGENT_REQUESTS,
            requests_per_turn=1 << 40,
            tools=dict.fromkeys(measured.TOOL_MIX, 0.0) | measured.SUBAGENT_TOOL_MIX,
            result_scale=generate.result_scale,
        )
        return Call(
            tool="Agent",
            arguments={"prompt": f"{text.phrase(chance, text.REQUESTS)}\n{text.prose(chance, 1000)}"},
            result=text.prose(chance, int(chance.draw(measured.REPORT_CHARS))),
            subagent=Subagent(generate=exploration),
        )

    def _fetch(self, scale: float) -> Call:
        chance = self._chance
        return Call(
            tool="WebFetch",
            arguments={"url": text.phrase(chance, text.PAGES)},
            result=text.prose(chance, int(chance.draw(measured.WEB_CHARS) * scale)),
            takes_s=chance.draw(measured.WEB_S),
        )
