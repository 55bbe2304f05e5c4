"""Bringing back, after a summary, what the agent needs to go on."""

from collections.abc import Iterator

from simulator import Block, Context, Count, Kind, Role, Stage
from simulator.messages import SMALL_WINDOW_TOKENS

RESTORED = "restored:"
"""The start of the label of every block that this stage adds."""


class Restore(Stage):
    """Appends recent files, the plan, the todo list, skills and notices to a compacted context."""

    files: Count = 5
    """How many of the most recently read files return, less those whose read is still in the context."""
    file_tokens: Count = 5000
    """The most that returns of one file."""
    files_total_tokens: Count = 50_000
    """The most that returns of all files."""
    skill_tokens: Count = 5000
    """The most that returns of one skill."""
    skills_total_tokens: Count = 25_000
    """The most that returns of all skills."""
    plan: bool = True
    """Restore the plan, and plan mode if it is on."""
    todos: bool = True
    """Restore the todo list."""
    notices: bool = True
    """Restore notices of deferred tools, agents and MCP servers, and the status of background agents."""

    def on_start(self, context: Context) -> None:
        self._restored: list[Block] = []

    def after_compaction(self, context: Context, summary: Block) -> None:
        context.drop(self._restored)
        self._restored = []
        self.restore_files(context)
        state: dict[str, tuple[str, Block]] = {}
        for block in context.past:
            for name, text in block.state:
                state.pop(name, None)  # The order is that of last use.
                state[name] = text, block
        wanted = {"plan": self.plan, "plan_mode": self.plan, "todo": self.todos}
        wanted |= dict.fromkeys(("notice", "agent"), self.notices)
        skills_left_tokens = self.skills_total_tokens
        for name, (text, block) in reversed(state.items()):
            group = name.partition(":")[0]
            if not text or (block.text == text and context.is_intact(block)):
                continue
            if group == "skill":
                skills_left_tokens -= self._add(context, group, text, self.skill_tokens, skills_left_tokens)
            elif wanted.get(group):
                self._restored.append(context.insert(text, label=RESTORED + group))
        context.reload_instructions()

    def restore_files(self, context: Context) -> None:
        left_tokens = self.files_total_tokens
        if context.window_tokens <= SMALL_WINDOW_TOKENS:
            left_tokens = min(left_tokens, context.window_tokens // 16)
        for _, read in zip(range(self.files), newest_reads(context), strict=False):
            if not context.is_intact(read):
                left_tokens -= self._add(context, "file", read.text, self.file_tokens, left_tokens, read)

    def _add(
        self, context: Context, group: str, text: str, most_tokens: int, left_tokens: int, read: Block | None = None
    ) -> int:
        """Add the text, cut to `most_tokens`, if that much is left. Returns the tokens added."""
        tokens = context.estimate(text) if read is None else read.tokens
        if tokens > most_tokens:
            text, tokens = text[: len(text) * most_tokens // tokens], most_tokens
        if not text or tokens > left_tokens:
            return 0
        text = text if read is None else context.quoted(text, f"an earlier read of {read.path}")
        self._restored.append(context.insert(text, label=RESTORED + group, tokens=tokens))
        return tokens


def newest_reads(context: Context) -> Iterator[Block]:
    """The last successful read of each file, newest first."""
    seen = set()
    for block in reversed(context.past):
        is_read = block.kind is Kind.TOOL_RESULT and block.role is Role.READ and not block.is_error
        if is_read and block.path and block.path not in seen:
            seen.add(block.path)
            yield block
