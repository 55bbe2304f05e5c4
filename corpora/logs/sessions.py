"""From a log's requests, or an agent's saved conversations, to sessions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from corpora.chat import Response
from corpora.chat_conversation import ChatConversation
from corpora.logs.exchange import Exchange
from corpora.logs.linking import Thread, link
from corpora.logs.rebuilding import RebuiltConversation, has_calls
from corpora.subagents import join_session
from simulator import InputError, Session, Step, model_facts

_MAX_CHARS_PER_TOKEN = 20
_NO_CONTENT = "The log holds no message content, so sizes and costs are real but needs and tool results are unknown."
_FAKE_USAGE = "The logged usage does not fit the prompts, as from a fake model, so sizes are estimated from the text."
_CUT = "The log cut some requests' messages short, so their sizes and costs are real but their content is unknown."
_UNLOGGED = "Replies whose own requests are not in the log are context only, and are not billed."


def sessions_of(stem: str, exchanges: Iterable[Exchange]) -> Iterator[Session]:
    """One for each conversation id, and for each conversation without one."""
    ordered, notes = list(exchanges), []
    if all(exchange.start_s is not None for exchange in ordered):
        ordered.sort(key=lambda exchange: exchange.start_s or 0.0)
    if any(exchange.response and not exchange.pages and not exchange.conversation_id for exchange in ordered):
        raise InputError("its requests have neither message content nor a conversation id; log one of the two")
    if _has_fake_usage(ordered):
        notes.append(_FAKE_USAGE)
        for exchange in ordered:
            exchange.response = exchange.response and Response(model=exchange.model)
    families: dict[object, list[Thread]] = {}
    for thread in link(ordered):
        families.setdefault(thread.conversation_id or thread, []).append(thread)
    numbers, request_ids = count(1), set[str]()
    for family in families.values():
        ids, conversations = count(), []
        for place, thread in enumerate(sorted(family, key=lambda thread: -len(thread.exchanges))):
            conversation = RebuiltConversation(ids, f"side-{place}" if place else None)
            for exchange in thread.exchanges:
                conversation.send(exchange, is_saved=_is_saved(thread, exchange))
            conversations.append(conversation.chat)
        if not any(conversation.builder.requests for conversation in conversations):
            continue
        session = session_of(family[0].conversation_id or numbered(stem, next(numbers)), conversations)
        steps = [step for conversation in session.conversations for step in conversation.steps]
        for step in steps if any(exchange.response for exchange in family[0].exchanges) else ():
            # Copies of a record are gone by now, so an id that recurs is a mock's.
            step.request_id = None if step.request_id in request_ids else step.request_id
            request_ids.add(step.request_id or "")
        has_text = any(block.text for conversation in conversations for block in conversation.builder.blocks)
        is_cut = any(exchange.is_cut for thread in family for exchange in thread.exchanges)
        session.notes = (
            *notes,
            *[_CUT] * is_cut,
            *[_NO_CONTENT] * (not has_text),
            *[_UNLOGGED] * any(step.inherited for step in steps),
        )
        yield session


def session_of(session_id: str, conversations: Sequence[ChatConversation]) -> Session:
    """The main conversation comes first."""
    session = join_session(session_id, [conversation.builder for conversation in conversations])
    for conversation in session.conversations:
        _settle_breakpoints(conversation.steps)
    return session


def numbered(stem: str, number: int) -> str:
    return stem if number == 1 else f"{stem}#{number}"


def _is_saved(thread: Thread, exchange: Exchange) -> bool:
    """A log with responses has a record for each request, unless it holds only a conversation's last."""
    if thread.is_fork and exchange is thread.exchanges[0]:
        return False
    if exchange.response is None:
        return True
    return len(thread.exchanges) == 1 and (exchange.response.usage is None or has_calls(exchange.prompt))


def _settle_breakpoints(steps: list[Step]) -> None:
    """Where the log shows no mark, the usage tells an agent that sets none from one whose marks were added later."""
    reported = [(step.usage, model_facts(step.model)) for step in steps if step.usage]
    if any(step.breakpoints for step in steps):
        return
    caches = any(usage.cache_read_tokens + usage.cache_write_tokens for usage, _ in reported)
    if caches or any(
        facts.is_claude and usage.prompt_tokens >= facts.minimum_cached_tokens for usage, facts in reported
    ):
        for step in steps:
            step.breakpoints = None if caches or not model_facts(step.model).is_claude else ()


def _has_fake_usage(exchanges: Sequence[Exchange]) -> bool:
    """The same size for prompts of several lengths, or sizes that the text could not fit into."""
    reported = [(one, one.response.usage.disjoint()) for one in exchanges if one.response and one.response.usage]
    sizes = [(exchange, usage.prompt_tokens) for exchange, usage in reported if usage]
    if len({tokens for _, tokens in sizes}) == 1 and len({sum(map(len, one.pages)) for one, _ in sizes}) > 1:
        return True
    return bool(sizes) and all(_chars(exchange) > _MAX_CHARS_PER_TOKEN * tokens for exchange, tokens in sizes)


def _chars(exchange: Exchange) -> int:
    texts = [part.text for entry in exchange.prompt for part in entry.parts if part.kind != "thinking"]
    return sum(map(len, [*texts, *[piece.text for piece in exchange.prefix if piece.label == "system"]]))
