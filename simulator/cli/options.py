"""The options that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from simulator.errors import UsageError
from simulator.transcript.tokens import DEFAULT_TOKENIZER
from simulator.user_code import plugins

if TYPE_CHECKING:
    from simulator.running.configuration import Options
    from simulator.sessions.corpus import Corpus

Repeatable = Annotated[list[str] | None, Parameter(negative=(), json_list=False)]
Flag = Annotated[bool, Parameter(negative=())]
DEFAULT_OUT = Path("results")


def pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    """Read repeated `KEY=VALUE` options."""
    for text in texts or ():
        if "=" not in text:
            raise UsageError(f"{option} takes KEY=VALUE, not '{text}'.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or ())}


@Parameter(name="*", group="Strategy")
@dataclass(kw_only=True)
class StrategyOptions:
    strategy: Repeatable = None
    """A name, file.py:Name, package.module:Name, or `all`. Repeatable. Without it, `default`."""
    set: Repeatable = None
    """STAGE.PARAM=VALUE, or summariser.PARAM or cache.PARAM. Repeatable; `simulate strategies` lists them."""
    hook: Repeatable = None
    """file.py:function to call around compactions. Repeatable."""
    filter: str | None = None
    """file.py:function, of (text, call), that rewrites each tool result before the strategy sees it."""
    filter_command: str | None = None
    """A program with its arguments that does the same, from standard input to standard output. No shell runs."""
    settings: Path | None = None
    """A settings.json whose `compact` object configures `funnel`."""

    @property
    def strategies(self) -> list[Any]:
        return list(self.strategy or ["default"])

    @property
    def params(self) -> dict[str, Any]:
        values: dict[str, Any] = {}
        if self.settings is not None:
            values |= plugins.find("adapter", "settings")(self.settings, self.strategies)
        if self.hook:
            for reference in self.hook:
                if not callable(plugins.load_object(reference)):  # A wrong name is reported before any work.
                    raise UsageError(f"--hook takes a function, and '{reference}' is none.")
            values["hooks.functions"] = tuple(self.hook)
        return values | self.named_params

    @property
    def named_params(self) -> dict[str, Any]:
        """Those that can be had without loading any code."""
        from simulator.filtering.stage import with_filter

        return with_filter(pairs("--set", self.set), self.filter, self.filter_command)


@Parameter(name="*", group="Sessions and simulation")
@dataclass(kw_only=True)
class RunOptions:
    since: str | None = None
    """Keep sessions still active on or after this date, such as 2026-03-01."""
    until: str | None = None
    """Keep sessions that began on or before this date."""
    client: str | None = None
    """Keep the sessions of one agent, such as claude-code or codex."""
    sample: int | None = None
    """Keep this many transcripts, chosen by --seed."""
    window: str | None = None
    """The context window, such as 200k or 1M. Without it, each session's own."""
    model: str | None = None
    """Replay as if on this model, with its prices, cache and token sizes."""
    cache: str | None = None
    """The cache model, or `none`. Without it, that of the model's provider."""
    ttl: str | None = None
    """The cache lifetime: 5m or 1h. Without it, as recorded."""
    tokenizer: str = DEFAULT_TOKENIZER
    """`estimate`, or tiktoken:NAME, which downloads a vocabulary."""
    price_date: str | None = None
    """Price everything at the list prices of this day. Without it, each request has those of its own day."""
    price: Repeatable = None
    """MODEL=INPUT,OUTPUT[,READ,WRITE,WRITE_1H] in dollars per million tokens. Repeatable."""
    refetch: bool = True
    """Bill the fetching again of what a strategy lost."""
    recovery: str = "central"
    """What a lost need costs: low, central or high, which is 0.7, 1 or 1.3 times its refetch."""
    summariser: str | None = None
    """file.py:function, of (messages, instructions), to write summaries in place of the fake. Answers are kept."""
    blind: Flag = False
    """Use the cache model alone, without the recording's unexplained cache misses."""
    seed: int = 0
    """Seeds samples, simulated failures and bootstrap intervals."""
    prepared: str | None = None
    """A folder in which to keep the sessions, with their text, beside the usual results. `off` keeps nothing."""
    jobs: int | None = None
    """Worker processes. Without it, one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, in place of local workers."""
    strict: Flag = False
    """Stop at a damaged line or file, instead of skipping it."""

    def corpus(self, paths: tuple[Path, ...]) -> "Corpus":
        from simulator.sessions.corpus import load

        return load(
            paths or None, since=self.since, until=self.until, client=self.client, sample=self.sample, seed=self.seed
        )

    @property
    def options(self) -> "Options":
        return {
            "window": self.window,
            "model": self.model,
            "cache": self.cache,
            "ttl": self.ttl,
            "tokenizer": self.tokenizer,
            "refetch": self.refetch,
            "recovery": self.recovery,
            "summariser": self.summariser,
            "blind": self.blind,
            "prepared": self.prepared,
            "jobs": self.jobs,
            "scheduler": self.scheduler,
            "strict": self.strict,
            "seed": self.seed,
            "price_date": self.price_date,
            "prices": pairs("--price", self.price),
        }
