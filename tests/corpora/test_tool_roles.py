"""The role, file and quoted text of tool calls and shell commands."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator import Role
from simulator.messages import describe_tool, todo_state
from simulator.messages.shell import command_effect

PATCH = """*** Begin Patch
*** Add File: new.py
+created = True
*** Update File: src/app.py
@@ def main():
 context = load()
-old = 1
+new = 2
*** End Patch"""
QUOTE = "context = load()\nold = 1"


def described(name, arguments):
    tool = describe_tool("id", name, arguments)
    return tool.role.value, tool.path, tool.quote


@pytest.mark.parametrize(
    ("command", "role", "path"),
    [
        ("cat a.py", "read", "a.py"),
        ("/bin/cat 'my notes.md' b.md", "read", "my notes.md"),
        (r"cat my\ notes.md", "read", "my notes.md"),
        ("sed -n '10,80p' src/a.py", "read", "src/a.py"),
        ("sed -n -e 1p -e 5p a.py", "read", "a.py"),
        ("head -n 20 a.py", "read", "a.py"),
        ("tail -50 build.log 2>/dev/null", "read", "build.log"),
        ("nl -ba a.py | sed -n '1,40p'", "read", "a.py"),
        ("awk 'NR>5 && NR<9' a.py", "read", "a.py"),
        ("cd /repo && cd src && cat ../a.py", "read", "/repo/a.py"),
        ("echo ---; cat a.py  # look; then run", "read", "a.py"),
        ("LC_ALL=C sudo cat /etc/hosts", "read", "/etc/hosts"),
        ('bash -lc "cat a.py"', "read", "a.py"),
        (r"Get-Content -Tail 5 'C:\repo\a.py'", "read", r"C:\repo\a.py"),
        ("cat *.py", "read", None),
        ("ls && cat a.py", "read", "a.py"),
        ("rg -n 'a|b; c' src | head", "search", None),
        ("grep -rn 'x > 1' . 2>&1 | sort | uniq -c", "search", None),
        ("cat a.py | grep import", "search", None),
        ("find . -name '*.py' | xargs grep -l ledger", "search", None),
        (r"find . -name '*.py' -exec grep -l ledger {} \;", "search", None),
        ("git grep ledger", "search", None),
        ("grep -n '1 << shift' a.c", "search", None),
        ("sed -i 's/a/b/' a.py", "edit", "a.py"),
        ("sed -i '' 's/a/b/' a.py", "edit", "a.py"),
        ("cat > a.py <<'EOF'\nimport os; run()\nEOF", "write", "a.py"),
        ("cat <<-EOF > a.py\n\tmake\n\tEOF\ncat a.py", "write", "a.py"),
        ("echo done >> notes.md", "write", "notes.md"),
        ("cat > a.py <<EOF\npass\nEOF\npython a.py", "shell", None),
        ("python - <<'EOF'\ncat = 1\nEOF", "shell", None),
        ("pytest -q | tail -5", "shell", None),
        ("cat a.py && make", "shell", None),
        ("make > build.log", "shell", None),
        ("find . -name '*.pyc' -delete", "shell", None),
        ("git status", "shell", None),
        ("pwd", "shell", None),
        ("", "shell", None),
    ],
)
def test_shell_commands(command, role, path):
    assert described("bash", {"command": command}) == (role, path, "")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("apply_patch", PATCH),
        ("apply_patch", {"patchText": PATCH}),
        ("functions.apply_patch", json.dumps({"input": PATCH})),
        ("shell", {"command": ["apply_patch", PATCH]}),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}\nEOF"]}),
        ("exec_command", {"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF\n"}),
        ("exec", f"const patch = {json.dumps(PATCH)};\nawait tools.apply_patch(patch);"),
    ],
)
def test_a_patch_quotes_its_context_and_removed_lines(name, arguments):
    assert described(name, arguments) == ("edit", "src/app.py", QUOTE)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("apply_patch", "*** Begin Patch\n*** Add File: a.py\n+x = 1\n*** End Patch", ("write", "a.py", "")),
        ("bash", {"command": f"cd /repo && apply_patch <<EOF\n{PATCH}\nEOF"}, ("edit", "/repo/src/app.py", QUOTE)),
        ("exec_command", {"cmd": "cat a.py", "workdir": "/repo"}, ("read", "/repo/a.py", "")),
        ("shell", {"command": ["cat", "my file.py"]}, ("read", "my file.py", "")),
        ("exec", 'await tools.exec_command({cmd: "cat a.py", workdir: "/repo"})', ("read", "/repo/a.py", "")),
        ("exec", 'tools.exec_command({cmd: "cat a.py"}); tools.exec_command({cmd: "make"})', ("shell", None, "")),
        ("ReadFile", {"absolute_path": "/repo/./a.py"}, ("read", "/repo/a.py", "")),
        ("grep", {"pattern": "x", "path": "src"}, ("search", None, "")),
        ("edit", {"filePath": "a.py", "oldString": "old", "newString": "new"}, ("edit", "a.py", "old")),
        ("edit", {"path": "a.py", "edits": [{"oldText": "one"}, {"oldText": "two"}]}, ("edit", "a.py", "one\ntwo")),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, ("read", "a.py", "")),
        ("str_replace_editor", {"command": "create", "path": "a.py"}, ("write", "a.py", "")),
        ("file_editor", {"command": "str_replace", "path": "a.py", "old_str": "old"}, ("edit", "a.py", "old")),
        ("webfetch", {"url": "https://example.com"}, ("web", None, "")),
        ("task", {"prompt": "Look"}, ("agent", None, "")),
        ("mcp__tracker__search", {"path": "a.py"}, ("other", None, "")),
        ("read", '{"path": "a.py", ', ("read", None, "")),
        ("read", {"path": 7}, ("read", None, "")),
    ],
)
def test_tools(name, arguments, expected):
    assert described(name, arguments) == expected


def test_broken_arguments_stay_as_text():
    assert describe_tool("id", "read", '{"path": ').arguments == {"input": '{"path": '}


def test_todo_lists():
    plan = {"plan": [{"step": "Read", "status": "completed"}, {"step": "Fix", "status": "pending"}]}
    assert todo_state(describe_tool("id", "update_plan", plan)) == (("todo", "[completed] Read\n[pending] Fix"),)
    assert todo_state(describe_tool("id", "todoread", {})) == ()


PIECES = "cat|sed|-i|-e|find|-exec|cd|bash|-c|tee|git|a.py|'|\"|\\|<<|EOF|\n|>|&&|;|$(|)|#|apply_patch|*** Begin Patch"


@given(st.lists(st.sampled_from([*PIECES.split("|"), "|"]), max_size=12), st.sampled_from(["", " "]))
def test_any_command_gets_a_role_that_a_shell_can_have(pieces, separator):
    effect = command_effect(separator.join(pieces))
    assert effect.role in (Role.READ, Role.SEARCH, Role.EDIT, Role.WRITE, Role.SHELL)
    assert effect.path is None or effect.role in (Role.READ, Role.EDIT, Role.WRITE)


def test_a_huge_here_document_is_still_a_write():
    assert command_effect("cat > a.txt <<EOF\n" + "\n" * 500_000 + "end\nEOF")[:2] == (Role.WRITE, "a.txt")
