"""LangSmith's runs. Only those of type `llm` are requests; chains repeat their messages and usage."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Raw, Struct, field

from corpora.chat import Response
from corpora.frameworks.langchain import langchain_entry
from corpora.logs.bodies import Bodies, Record, thinking_setting
from corpora.logs.exchange import Damaged, Exchange, Pool, is_given
from corpora.logs.sessions import sessions_of
from corpora.values import Time, parse_time_s
from simulator import Reader, Session, SourceFile
from simulator.messages import CacheControl

_ABSENT = Raw()
_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")


class _Parameters(Struct, gc=False):
    model: str | None = None
    model_name: str | None = None
    tools: Raw = _ABSENT
    cache_control: CacheControl | None = None
    thinking: Any = None


class _Extra(Struct, gc=False):
    invocation_params: _Parameters | None = None
    metadata: dict[str, Any] | None = None


class _Run(Struct, gc=False):
    run_type: str
    start_time: Time = None
    end_time: Time = None
    error: Any = None
    extra: _Extra | None = None
    inputs: Raw = _ABSENT
    outputs: Raw = _ABSENT


class _Inputs(Struct, gc=False):
    messages: list[list[Raw]] = []


class _Generation(Struct, gc=False):
    message: Raw = _ABSENT


class _Outputs(Struct, gc=False):
    generations: list[list[_Generation]] = field(default_factory=list)


class LangSmithReader(Reader):
    """A session for each thread, or for each conversation that the content shows."""

    def recognises(self, file: SourceFile, head: bytes) -> bool:
        return file.has_keys("run_type", "inputs")

    def read(self, files: Sequence[SourceFile]) -> Iterable[Session]:
        (file,) = files
        return sessions_of(file.stem, _exchanges(file))


def _exchanges(file: SourceFile) -> Iterator[Exchange]:
    pool = Pool(file)
    bodies = Bodies(pool)
    for pool.line, run in file.records(_Run, keys=("run_type",)):
        if run.run_type != "llm" or run.error or not (is_given(run.inputs) and is_given(run.outputs)):
            continue
        with suppress(Damaged):
            extra = run.extra or _Extra()
            if generations := pool.value(run.outputs, _Outputs).generations:
                exchange = _chat_model_run(pool, run, generations[0], extra.invocation_params or _Parameters())
            else:  # A wrapped SDK logs the body and the response themselves.
                record = pool.value(run.inputs, Record)
                record.response = run.outputs
                exchange = bodies.exchange(record)
            if exchange:
                metadata = extra.metadata or {}
                exchange.conversation_id = next((str(metadata[key]) for key in _THREAD_KEYS if metadata.get(key)), None)
                exchange.start_s, exchange.end_s = parse_time_s(run.start_time), parse_time_s(run.end_time)
                yield exchange


def _chat_model_run(pool: Pool, run: _Run, choices: list[_Generation], parameters: _Parameters) -> Exchange | None:
    prompts = pool.value(run.inputs, _Inputs).messages
    if not (prompts and choices and is_given(choices[0].message)):
        return None
    reply = pool.once(choices[0].message, langchain_entry)
    message = reply.message
    return pool.exchange(
        pool.prefix(parameters.tools),
        [pool.once(raw, langchain_entry) for raw in prompts[0]],
        model=parameters.model or parameters.model_name,
        response=Response(str(message.id or "") or None, message.model, message.usage, None, message.service_tier),
        reply=[reply],
        cache_control=parameters.cache_control,
        thinking=thinking_setting(parameters.thinking),
    )
