"""Claude Code's tools: their roles, and the agent state that they change."""

import re
from typing import Any

from simulator import Role, Tool

State = tuple[tuple[str, str], ...]

_NAMES = {
    Role.READ: ("Read", "NotebookRead"),
    Role.SHELL: ("Bash", "BashOutput", "PowerShell"),
    Role.SEARCH: ("Grep", "Glob", "LS"),
    Role.EDIT: ("Edit", "MultiEdit", "NotebookEdit"),
    Role.WRITE: ("Write",),
    Role.WEB: ("WebFetch", "WebSearch"),
    Role.TODO: ("TodoWrite", "TodoRead", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet"),
    Role.PLAN: ("EnterPlanMode", "ExitPlanMode", "exit_plan_mode"),
    Role.SKILL: ("Skill",),
    Role.AGENT: ("Task", "Agent", "TaskOutput"),
}
ROLES = {name: role for role, names in _NAMES.items() for name in names}
PLAN_MODE_ON = "Plan mode is on: explore and write a plan, and change nothing."
_LAUNCHED_AGENT = re.compile(r"agentId: (\w+)")
_CREATED_TASK = re.compile(r"Task #(\w+)")


def make_tool(call_id: str, name: str, given: Any) -> Tool:
    """A call to one of Claude Code's tools."""
    arguments = given if isinstance(given, dict) else {"input": given}
    role = ROLES.get(name, Role.OTHER)
    path = arguments.get("file_path") or arguments.get("notebook_path")
    quote = ""
    if role is Role.EDIT:
        edits = [arguments, *_dicts(arguments.get("edits"))]
        quote = "\n".join([edit["old_string"] for edit in edits if isinstance(edit.get("old_string"), str)])
    return Tool(call_id, name, role, path if isinstance(path, str) else None, arguments, quote)


class AgentState:
    """Follows the todo list, the plan and background agents through successful tool results."""

    def __init__(self) -> None:
        self._tasks: dict[str, tuple[str, str]] = {}

    def after(self, tool: Tool, result: str) -> State:
        """What this result sets."""
        arguments = tool.arguments
        match tool.name:
            case "TodoWrite":
                todos = _dicts(arguments.get("todos"))
                return (("todo", "\n".join(f"[{todo.get('status')}] {todo.get('content')}" for todo in todos)),)
            case "TaskCreate" | "TaskUpdate":
                return (("todo", self._update_task(arguments, result)),)
            case "EnterPlanMode":
                return (("plan_mode", PLAN_MODE_ON),)
            case "ExitPlanMode" | "exit_plan_mode":
                return (("plan_mode", ""), ("plan", str(arguments.get("plan") or result)))
            case "Write" if tool.path and "/.claude/plans/" in tool.path.replace("\\", "/"):
                return (("plan", str(arguments.get("content", ""))),)
            case "Task" | "Agent" if result.startswith("Async") and (match := _LAUNCHED_AGENT.search(result)):
                return ((f"agent:{match[1]}", f"Background agent {match[1]}: {arguments.get('description', '')}"),)
            case "TaskOutput" if "<status>running" not in result:
                return ((f"agent:{arguments.get('task_id')}", ""),)
        return ()

    def _update_task(self, arguments: dict[str, Any], result: str) -> str:
        created = _CREATED_TASK.search(result)
        task_id = str(arguments.get("taskId") or (created[1] if created else len(self._tasks) + 1))
        status, subject = self._tasks.get(task_id, ("pending", f"Task {task_id}"))
        self._tasks[task_id] = str(arguments.get("status", status)), str(arguments.get("subject", subject))
        return "\n".join(f"[{status}] {subject}" for status, subject in self._tasks.values() if status != "deleted")


def _dicts(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
