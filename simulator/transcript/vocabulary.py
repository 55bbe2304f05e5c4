"""What a model knows without being shown, and so never needs from its context."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FILE_TYPES = _words("""
    astro bash bat c cc cfg cjs clj cmake conf cpp cs css csv dart db diff dll erl ex exs gif go gradle gz h hpp hs htm
    html ini ipynb jar java jl jpeg jpg js json jsonc jsonl jsx kt kts less lock lua m md mdx mjs mm mod mts nix patch
    pdf php pl plist png proto ps1 py pyi pyx r rb rs rst sass scala scss sh so sql svg swift tar tex tf toml ts tsv tsx
    txt vue wasm webp xml yaml yml zig zip zsh
""")
"""Without a folder before it, a dotted word is a file only with one of these endings: `self.name` is code."""

LIBRARIES = _words("""
    Array Date JSON Math Number Object Promise String System assert asyncio atomic bufio bytes collections console
    context datetime document errors exec filepath fmt fs functools http httptest io ioutil itertools json logging maps
    math np os pathlib pd plt pytest re reflect regexp require shutil slices slog sort strconv strings subprocess sync
    sys syscall t testing time typing unittest window
""")
"""Standard and near-standard libraries: what is written as a member of one is common knowledge."""

_TOOLS = """
    files_with_matches in_progress output_mode head_limit file_path old_string new_string replace_all str_replace
    undo_edit apply_patch exec_command write_stdin yield_time_ms max_output_tokens
"""
_FILES = """
    README.md README.rst CLAUDE.md AGENTS.md GEMINI.md CHANGELOG.md CONTRIBUTING.md SKILL.md package.json
    package-lock.json tsconfig.json pyproject.toml setup.py setup.cfg requirements.txt conftest.py __init__.py
    Cargo.toml Cargo.lock go.mod go.sum main.go main.py main.rs lib.rs mod.rs index.js index.ts index.html settings.json
    docker-compose.yml pom.xml build.gradle CMakeLists.txt node_modules __pycache__ _test.go
"""
_PRODUCTS = """
    GitHub GitLab JavaScript TypeScript PostgreSQL GraphQL OpenAPI WebSocket PowerShell YouTube Node.js Next.js
"""
_STANDARD = """
    HasPrefix HasSuffix TrimSpace TrimPrefix TrimSuffix MkdirAll ReadFile WriteFile ReadAll ReadDir RemoveAll TempDir
    NoError NotNil ToLower ToUpper WriteString IsNotExist ToString toString toLowerCase toUpperCase startsWith endsWith
    indexOf forEach flatMap findIndex padStart padEnd parseInt parseFloat toFixed toISOString localeCompare isArray
    setTimeout clearTimeout setInterval clearInterval addEventListener removeEventListener querySelector
    querySelectorAll getElementById createElement appendChild preventDefault stopPropagation textContent innerHTML
    classList className onClick onChange useState useEffect useMemo useRef useCallback useContext readFile writeFile
    readFileSync writeFileSync existsSync mkdirSync beforeEach afterEach beforeAll afterAll toEqual toContain toThrow
    toBeNull toBeDefined toBeUndefined toHaveLength toHaveBeenCalled toHaveBeenCalledWith isEmpty hashCode ArrayList
    HashMap HashSet to_string to_owned is_empty is_some is_none as_str as_ref into_iter unwrap_or unwrap_or_else map_err
    assert_eq ValueError TypeError KeyError IndexError RuntimeError AttributeError ImportError AssertionError
    NotImplementedError FileNotFoundError ModuleNotFoundError assertEqual assertTrue assertFalse assertRaises
    read_text write_text exist_ok tmp_path DataFrame
"""
COMMON_NAMES = _words(_TOOLS + _FILES + _PRODUCTS + _STANDARD)

BOILERPLATE = re.compile(
    r"""(?:import|from|package|use|using|require|\#include|\#!)\W
    | "[\w./@-]+"$             # An import in Go's block.
    | \W*$                     # A rule, or closing brackets.
    | if\ err\ != | \W*(?:Copyright|SPDX|Licensed|Co-[Aa]uthored-[Bb]y|Generated\ with)""",
    re.VERBOSE,
)
"""Matches a line that an agent writes from habit."""
