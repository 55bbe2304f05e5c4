"""Which of Claude Code's attachments reach the prompt. Unknown ones show up in sizing as opaque growth."""

from corpora.claude_code.records import Attachment
from corpora.claude_code.tools import PLAN_MODE_ON, State
from simulator.messages import render_arguments

_TEXT_FIELDS = {
    "skill_listing": ("content",),
    "deferred_tools_delta": ("added_names",),
    "mcp_instructions_delta": ("added_blocks",),
    "agent_listing_delta": ("added_lines",),
    "task_reminder": ("content",),
    "todo_reminder": ("content",),
    "edited_text_file": ("filename", "snippet"),
    "hook_additional_context": ("content",),
    "queued_command": ("prompt",),
    "diagnostics": ("files",),
    "selected_lines_in_ide": ("filename", "content"),
    "opened_file_in_ide": ("filename",),
    "date_change": ("new_date",),
    "file": ("filename", "content"),
    "directory": ("path", "content"),
    "nested_memory": ("path", "content"),
    "compact_file_reference": ("filename",),
    "plan_file_reference": ("plan_content",),
    "invoked_skills": ("skills",),
    "plan_mode": ("plan_file_path",),
    "plan_mode_exit": ("plan_file_path",),
}
_NOTICES = ("deferred_tools_delta", "mcp_instructions_delta", "agent_listing_delta")
_HOOKS_THAT_ADD_CONTEXT = ("SessionStart", "UserPromptSubmit")


def read_attachment(attachment: Attachment, rendered: str, number: int) -> tuple[str, State] | None:
    """The text that an attachment adds and the state that it sets, or None.

    `rendered` is the text that was sent, where the client records it. `number` keeps notices apart.
    """
    kind = attachment.type
    if kind == "queued_command" and isinstance(prompt := attachment.prompt, list):
        # It may hold a pasted image, which must not be counted as text.
        return "\n".join(str(part.get("text", "")) for part in prompt if isinstance(part, dict)), ()
    # A queued command is a person's words, which the client's wrapping would hide.
    text = rendered if rendered and kind != "queued_command" else _text(attachment)
    if text is None:
        return None
    if kind in _NOTICES:
        return text, ((f"notice:{kind}:{number}", text),)
    if kind in ("plan_mode", "plan_mode_exit"):
        return text, (("plan_mode", PLAN_MODE_ON if kind == "plan_mode" else ""),)
    return text, ()


def _text(attachment: Attachment) -> str | None:
    kind, content = attachment.type, attachment.content
    names = _TEXT_FIELDS.get(kind)
    if kind == "hook_success" and attachment.hook_event in _HOOKS_THAT_ADD_CONTEXT and content:
        names = ("content",)
    if names is None:
        return None
    if kind == "file" and isinstance(content, dict) and content.get("type") != "text":
        names = ("filename",)
    text = render_arguments({name: value for name in names if (value := getattr(attachment, name))})
    return text.removeprefix(f"{names[0]}: ")
