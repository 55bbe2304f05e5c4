"""Which of Claude Code's attachments reach the prompt. Unknown ones show up in sizing as opaque growth."""

from typing import Any

from corpora.claude_code.tools import PLAN_MODE_ON, State
from corpora.values import render_arguments

_TEXT_FIELDS = {
    "skill_listing": ("content",),
    "deferred_tools_delta": ("addedNames",),
    "mcp_instructions_delta": ("addedBlocks",),
    "agent_listing_delta": ("addedLines",),
    "task_reminder": ("content",),
    "todo_reminder": ("content",),
    "edited_text_file": ("filename", "snippet"),
    "hook_additional_context": ("content",),
    "queued_command": ("prompt",),
    "diagnostics": ("files",),
    "selected_lines_in_ide": ("filename", "content"),
    "opened_file_in_ide": ("filename",),
    "date_change": ("newDate",),
    "file": ("filename", "content"),
    "directory": ("path", "content"),
    "nested_memory": ("path", "content"),
    "compact_file_reference": ("filename",),
    "plan_file_reference": ("planContent",),
    "invoked_skills": ("skills",),
    "plan_mode": ("planFilePath",),
    "plan_mode_exit": ("planFilePath",),
}
_NOTICES = ("deferred_tools_delta", "mcp_instructions_delta", "agent_listing_delta")
_HOOKS_THAT_ADD_CONTEXT = ("SessionStart", "UserPromptSubmit")


def read_attachment(attachment: dict[str, Any], number: int) -> tuple[str, State] | None:
    """The text that an attachment adds and the state that it sets, or None. `number` keeps notices apart."""
    kind = str(attachment.get("type"))
    names = _TEXT_FIELDS.get(kind)
    if kind == "hook_success" and attachment.get("hookEvent") in _HOOKS_THAT_ADD_CONTEXT and attachment.get("content"):
        names = ("content",)
    if names is None:
        return None
    if kind == "queued_command" and isinstance(prompt := attachment.get("prompt"), list):
        # It may hold a pasted image, which must not be counted as text.
        return "\n".join(str(part.get("text", "")) for part in prompt if isinstance(part, dict)), ()
    if kind == "file" and isinstance(content := attachment.get("content"), dict) and content.get("type") != "text":
        names = ("filename",)
    text = render_arguments({name: attachment[name] for name in names if attachment.get(name)})
    text = text.removeprefix(f"{names[0]}: ")
    if kind in _NOTICES:
        return text, ((f"notice:{kind}:{number}", text),)
    if kind.startswith("plan_mode"):
        return text, (("plan_mode", PLAN_MODE_ON if kind == "plan_mode" else ""),)
    return text, ()
