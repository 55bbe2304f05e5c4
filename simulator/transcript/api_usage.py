"""Usage as Anthropic, OpenAI and the gateways report it."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from simulator.transcript.model import RecordedCall, Service, Usage

Tokens = Annotated[int, Meta(ge=0, le=10**9)] | None
"""A recorded count for one request. Anything outside these bounds is damage."""
_STANDARD = (None, "", "standard", "default", "auto", "global", "not_available")
_ANSWERS = ("message", "fallback_message")


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens = None
    ttl_12h_tokens: Tokens = None


class InputDetails(Struct, gc=False):
    cached_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cache_creation_tokens: Tokens = None
    cache_creation_token_details: CacheCreation | None = None
    """LiteLLM's."""
    cache_write_tokens_details: CacheCreation | None = None
    """OpenAI's."""


class ApiUsage(Struct, gc=False):
    prompt_tokens: Tokens = None
    completion_tokens: Tokens = None
    prompt_tokens_details: InputDetails | None = None
    prompt_cache_hit_tokens: Tokens = None
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    input_tokens_details: InputDetails | None = None
    cache_read_input_tokens: Tokens = None
    cache_creation_input_tokens: Tokens = None
    cache_creation: CacheCreation | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[ApiUsage] | None" = None
    """Anthropic's passes over a prompt. The counts above add up those of the answering model, and omit the others."""
    type: str | None = None
    model: str | None = None

    def disjoint(self) -> Usage | None:
        """The usage of the pass that ended the reply, whose prompt is the context. `extra_calls` has the others."""
        answers = self._answers
        is_sum = sum(answer.type == answers[-1].type for answer in answers) > 1
        return self._of_pass(answers[-1]) if is_sum else self._counts()

    def extra_calls(self, model: str) -> list[tuple[str, RecordedCall]]:
        """The other billed passes, labelled `compaction`, `advisor`, `declined` or `pass`. `model` is the reply's."""
        calls, answers = [], self._answers
        for one in self.iterations or ():
            if answers and one is answers[-1]:
                continue
            label = (one.type or "pass").removesuffix("_message")
            if one.type in _ANSWERS:
                label = "pass" if one.type == answers[-1].type else "declined"
            # An attempt that is declined before any output is free.
            if (usage := self._of_pass(one)) and (label != "declined" or usage.output_tokens):
                service = self.service() if one.model in (None, model) else None
                calls.append((label, RecordedCall(one.model or model, usage, service=service)))
        return calls

    def service(self, tier: str | None = None) -> Service | None:
        """None for the standard one. OpenAI names the `tier` beside the usage."""
        given = {"tier": tier or self.service_tier, "speed": self.speed, "region": self.inference_geo}
        special = {name: value for name, value in given.items() if value not in _STANDARD}
        return Service(**special) if special else None

    @property
    def _answers(self) -> "list[ApiUsage]":
        return [one for one in self.iterations or () if one.type in _ANSWERS]

    def _of_pass(self, one: "ApiUsage") -> Usage | None:
        """A pass that does not say which lifetime it wrote for has that of the request."""
        usage, total = one._counts(), self._counts()
        if usage and total and total.cache_write_1h_tokens and one.cache_creation is None and one.model is None:
            return replace(usage, cache_write_1h_tokens=usage.cache_write_tokens)
        return usage

    def _counts(self) -> Usage | None:
        """Anthropic's `input_tokens` leaves out what was cached; every other spelling of the input includes it."""
        details = self.prompt_tokens_details or self.input_tokens_details or InputDetails()
        read = details.cached_tokens or self.cache_read_input_tokens or self.prompt_cache_hit_tokens or 0
        write = self.cache_creation_input_tokens or details.cache_write_tokens or details.cache_creation_tokens or 0
        output = self.completion_tokens or self.output_tokens or 0
        by_lifetime = self.cache_creation or details.cache_creation_token_details or details.cache_write_tokens_details
        long_tokens = (by_lifetime.ephemeral_1h_input_tokens or by_lifetime.ttl_12h_tokens) if by_lifetime else 0
        write_1h = min(long_tokens or 0, write)
        if self.prompt_tokens is not None or self.input_tokens_details is not None:
            inclusive = inclusive_usage(self.prompt_tokens or self.input_tokens or 0, read, write, output)
            return replace(inclusive, cache_write_1h_tokens=write_1h) if inclusive and write_1h else inclusive
        usage = Usage(self.input_tokens or 0, read, write, output, write_1h)
        return usage if usage.prompt_tokens else None


def inclusive_usage(prompt_tokens: int, read_tokens: int, write_tokens: int, output_tokens: int) -> Usage | None:
    """Usage from a prompt size that includes the cached parts. Some gateways leave out the writes, or both."""
    totals = (prompt_tokens - read_tokens - write_tokens, prompt_tokens - read_tokens, prompt_tokens)
    usage = Usage(next(tokens for tokens in totals if tokens >= 0), read_tokens, write_tokens, output_tokens)
    return usage if usage.prompt_tokens else None
