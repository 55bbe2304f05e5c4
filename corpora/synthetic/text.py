"""Invented code, logs and talk. Bulk text is cut from pools that are written once, which keeps generation fast."""

from functools import cache

from corpora.synthetic.stable_random import StableRandom

# ruff: noqa: SIM905
_NOUNS = (
    "account address audit balance batch buffer cart channel client column coupon cursor digest entry event export "
    "filter header invoice journal label ledger limit lock member metric order packet parcel payment policy price "
    "queue quota receipt record refund region report route schema shard signal stock ticket token vendor window"
).split()
_VERBS = "apply build check close encode fetch flush load merge parse render resolve retry save split sync".split()
_FOLDERS = ("api", "billing", "core", "jobs", "models", "storage", "web", "workers")
_OWN = "§"
"""Stands for a file's own name, which makes its lines differ from those of every other file."""

_FUNCTION = "def {verb}_{noun}{number}_§({other}, limit={number}):"
_STATEMENTS = (
    "    {noun}_{number} = §.{verb}({other}, limit)",
    "    if not §.{noun}s.get({other}, {number}):",
    '        raise {Noun}Error("§: no {other} {number}")',
    "    for {noun} in §.{verb}_all({other})[:{number}]:",
    "        {other}.{verb}({noun}, §, retries={number})",
    '    log.debug("§ {verb} %s", {noun}_{number})',
    "    # §: {verb} the {noun} before {other} {number}.",
    "    return §.{Noun}({other}, size={number})",
    "    else:",
    "",
)
_LOG_LINES = (
    "tests/{noun}/{other}.py::{verb} PASSED [{number} ms]",
    "INFO {noun}.{other}: {verb} finished with {number} rows",
    "DEBUG worker {number}: {verb} {noun} for {other}",
    "WARNING {noun}: slow {verb} of {other}, {number} ms",
    " M {noun}/{other}.py | {number} +++--",
)
_SENTENCES = (
    "The {noun} step will {verb} each {other}, about {number} of them a day.",
    "Then we {verb} the {other} and hand it to the {noun} service.",
    "There are {number} callers that {verb} a {noun} without its {other}.",
    "A {noun} with no {other} is left as it is, as in case {number}.",
)
REQUESTS = (
    "Make the {noun} code {verb} each {other} once.",
    "The {noun} page fails on {other} {number}. Find out why.",
    "Add tests for how we {verb} a {noun} with {number} {other}s.",
    "Now {verb} the {other} in the {noun} job too.",
    "Tidy up the {noun} module. Never {verb} a {other} in place.",
    "Speed up the {noun} query. It must still {verb} every {other}.",
)
REMARKS = (
    "Next I will look at how the {noun} code can {verb} a {other}.",
    "Now the part that has to {verb} the {noun}.",
    "That works for the {noun}. Checking the {other} next.",
    "There are {number} uses of the {noun} left to go through.",
    "I decided to {verb} the {noun} first, because the {other} depends on it.",
    "The root cause is that we {verb} the {noun} before {other} {number} exists.",
)
TASKS = ("{Verb} the {noun} before the {other}", "Test how we {verb} a {noun}", "Document the {noun} {other}")
COMMANDS = ("pytest -q -k {noun}", "make {verb}", "git diff --stat", "git status --short", "ruff check src")
FAILURES = ("Exit code 1\nFAILED {verb} {noun}: expected {number} {other}s", "Exit code 2\n{Noun}Error: no {other}")
PAGES = ("https://docs.example.com/{noun}/{verb}",)


def phrase(chance: StableRandom, templates: tuple[str, ...]) -> str:
    """One of the templates, filled in."""
    noun, verb = chance.pick(_NOUNS), chance.pick(_VERBS)
    return chance.pick(templates).format(
        noun=noun,
        Noun=noun.title(),
        verb=verb,
        Verb=verb.title(),
        other=chance.pick(_NOUNS),
        number=chance.between(2, 999),
    )


def file_name(chance: StableRandom, number: int) -> tuple[str, str]:
    """A path, and the short name that the file's lines carry. The number makes both unique."""
    noun = chance.pick(_NOUNS)
    return f"src/{chance.pick(_FOLDERS)}/{noun}_{chance.pick(_NOUNS)}{number}.py", f"{noun[:3]}{number}"


def code(chance: StableRandom, own_name: str, lines: int) -> list[str]:
    pool = _code_pool()
    start = chance.between(0, len(pool) - 1)
    cut = pool[start : start + lines]
    while len(cut) < lines:
        cut += pool[: lines - len(cut)]
    return "\n".join(cut).replace(_OWN, own_name).split("\n")


def log(chance: StableRandom, chars: int) -> str:
    return _cut(chance, _pool(_LOG_LINES), chars)


def prose(chance: StableRandom, chars: int) -> str:
    return _cut(chance, _pool(_SENTENCES), chars)


def _cut(chance: StableRandom, pool: str, chars: int) -> str:
    """Exactly `chars` characters, from the start of a line."""
    start = pool.rfind("\n", 0, chance.between(0, len(pool) - 1)) + 1
    text = pool[start : start + chars]
    whole, rest = divmod(chars - len(text), len(pool))
    return text + pool * whole + pool[:rest]


@cache
def _pool(templates: tuple[str, ...]) -> str:
    chance = StableRandom(templates[0])
    return "".join([phrase(chance, templates) + "\n" for _ in range(1500)])


@cache
def _code_pool() -> list[str]:
    chance = StableRandom("code")
    return [phrase(chance, _STATEMENTS if line % 9 else (_FUNCTION,)) for line in range(2500)]
