"""A user's own Python functions, called around compactions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from simulator import Block, CompactionPlan, Context, Stage, load_object

EVENTS = ("pre_compact", "post_compact", "session_start")


@dataclass(frozen=True)
class HookEvent:
    """The argument of a hook function."""

    name: str
    """`pre_compact`, `post_compact` or `session_start`."""
    trigger: str
    """`auto`, `manual` or `overflow`; for `session_start` it is `startup`, `resume` or `compact`."""
    tokens: int
    focus: str = ""
    summary: str = ""


class Hooks(Stage):
    """Calls each function with a `HookEvent`; one named after an event gets that event only.

    For `pre_compact`, return False to block the compaction, or text to add to its instructions. For `session_start`,
    return text to add to the context. What `post_compact` returns is ignored.
    """

    functions: tuple[Any, ...] = ()
    """Callables, or `file.py:function` references. `--hook` adds one."""

    def calls_users_code(self) -> bool:
        return bool(self.functions)

    def on_start(self, context: Context) -> None:
        self._functions: list[Callable[[HookEvent], Any]] = [
            load_object(function) if isinstance(function, str) else function for function in self.functions
        ]
        self._added: list[Block] = []
        self._start_session(context, "startup")

    def on_resume(self, context: Context) -> None:
        self._start_session(context, "resume")

    def before_compaction(self, context: Context, plan: CompactionPlan) -> None:
        for answer in self._ask(HookEvent("pre_compact", context.trigger, context.tokens, focus=plan.focus)):
            if answer is False:
                plan.blocked = True
            elif isinstance(answer, str):
                plan.instructions.append(answer)

    def after_compaction(self, context: Context, summary: Block) -> None:
        context.drop(self._added)
        self._start_session(context, "compact")
        self._ask(HookEvent("post_compact", context.trigger, context.tokens, summary=summary.text))

    def _start_session(self, context: Context, reason: str) -> None:
        if context.agent_id is None:
            answers = self._ask(HookEvent("session_start", reason, context.tokens))
            self._added = [context.insert(text, label="hook") for text in answers if text and isinstance(text, str)]

    def _ask(self, event: HookEvent) -> list[Any]:
        names = [getattr(function, "__name__", "") for function in self._functions]
        pairs = zip(names, self._functions, strict=True)
        return [function(event) for name, function in pairs if name == event.name or name not in EVENTS]
