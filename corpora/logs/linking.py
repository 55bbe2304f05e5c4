"""Sorting interleaved requests into conversations, by what they hold."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

from corpora.logs.exchange import Exchange, LoggedMessage
from simulator.messages import SUMMARY_PROMPT_START, Part

_CANDIDATES = 50
"""Of the conversations that fit, and of the calls that may have written a summary, only the latest are tried."""
_UNIQUE_ID_CHARS = 16
_UNIQUE_TEXT_CHARS = 40
"""Shorter ids and texts, such as `call_1` and `Done`, recur in unrelated conversations."""
_SUMMARY_CHARS = 20


@dataclass(eq=False)
class Thread:
    """The requests of one conversation."""

    conversation_id: str | None
    is_fork: bool
    """Its first request holds calls that another conversation made."""
    exchanges: list[Exchange] = field(default_factory=list)
    keys: set[object] = field(default_factory=set)
    """Where the index holds it."""
    parent: "Thread | None" = None
    """The conversation from an earlier point of which its first request goes on."""

    @property
    def last(self) -> Exchange:
        return self.exchanges[-1]


def link(exchanges: Iterable[Exchange]) -> list[Thread]:
    """The conversations, in the order in which they began."""
    linking = _Linking()
    for exchange in exchanges:
        linking.add(exchange)
    return linking.joined()


class _Linking:
    """Indexes each conversation by its latest request: by the whole prompt, and by each part of its latest turn."""

    def __init__(self) -> None:
        self.threads: list[Thread] = []
        self._index: defaultdict[object, dict[Thread, None]] = defaultdict(dict)
        self._call_ids: set[str] = set()
        self._replies: deque[tuple[str, Exchange, Thread]] = deque(maxlen=_CANDIDATES)
        self._sent: dict[int, tuple[Exchange, Thread]] = {}
        """By its whole prompt, each request."""
        self._order: dict[Exchange, int] = {}

    def add(self, exchange: Exchange) -> None:
        prompt = exchange.prompt
        hashes = list(accumulate([entry.digest for entry in prompt], _chained, initial=hash(exchange.conversation_id)))
        if exchange.only_warms and (
            warmed := [one for one in self._at(hashes[-1]) if one.last.prefix == exchange.prefix]
        ):
            warmed[0].last.keep_warm_calls.append(exchange)
            return
        self._order[exchange] = len(self._order)
        if _is_failed_summary_call(exchange) and (
            asker := self._edited(exchange, prompt)
            or self._earlier_point(prompt, hashes, needs_reply=False)
            or self._quoted(exchange, exchange)
        ):
            asker.last.failed_summary_calls.append(exchange)
            return
        thread = self._repeated(exchange, prompt, hashes[-1])
        if thread and (thread.last.response is None or _is_copy(thread.last, exchange)):
            thread.exchanges.pop()
        extended = [] if thread else list(self._extended(exchange, prompt, hashes))
        thread = thread or next((one for one, is_echoed in extended if is_echoed), None)
        if thread is None:
            thread = self._edited(exchange, prompt) or next((one for one, _ in extended), None)
            thread = self._summarised(exchange, prompt, thread) or thread or self._named(exchange)
        if thread is None:
            parent = self._earlier_point(prompt, hashes, needs_reply=True)
            is_fork = parent is not None or not self._call_ids.isdisjoint(_unique_call_ids(prompt))
            self.threads.append(thread := Thread(exchange.conversation_id, is_fork, parent=parent))
        thread.exchanges.append(exchange)
        self._sent[hashes[-1]] = exchange, thread
        self._note(thread, prompt, hashes[-1])

    def joined(self) -> list[Thread]:
        """A branch whose parent never went on is that conversation, which took a turn back and asked again."""
        heirs: dict[Thread, Thread] = {}
        for thread in self.threads:
            parent = heirs.get(thread.parent, thread.parent) if thread.parent else None
            if parent and parent.exchanges and thread.exchanges:
                first = thread.exchanges[0]
                if self._order[parent.last] < self._order[first] and _has_same_setup(parent.last, first):
                    parent.exchanges += thread.exchanges
                    heirs[thread] = parent
        return [thread for thread in self.threads if thread.exchanges and thread not in heirs]

    def _earlier_point(self, prompt: list[LoggedMessage], hashes: list[int], *, needs_reply: bool) -> Thread | None:
        """The conversation that sent the longest start of this prompt, and got the reply that follows it here."""
        for size in reversed(range(1, len(prompt))):
            sent, thread = self._sent.get(hashes[size], (None, None))
            if sent and thread and thread.exchanges:
                following = {part.identity for part in _parts(prompt[size:])}
                echoed = [part for part in _parts(sent.reply) if part.identity in following]
                is_telling = any(map(_is_unique, echoed)) or (echoed and sent is not thread.exchanges[0])
                return thread if is_telling or not needs_reply else None
        return None

    def _note(self, thread: Thread, prompt: list[LoggedMessage], whole: int) -> None:
        exchange, named = thread.last, thread.conversation_id
        replied_at = next((at for at in reversed(range(len(prompt))) if prompt[at].role == "assistant"), 0)
        turn = exchange.reply or prompt[replied_at:]
        self._call_ids.update(_unique_call_ids(turn))
        if exchange.response is None and prompt and prompt[-1].role == "assistant":
            turn = []  # A saved conversation, which only its own extension continues.
        for key in thread.keys:
            del self._index[key][thread]
            if not self._index[key]:
                del self._index[key]
        thread.keys = {whole, named, *[(named, part.identity) for part in _parts(turn) if part.key or part.text]}
        for key in thread.keys:
            self._index[key][thread] = None
        if len(text := exchange.reply_text) >= _SUMMARY_CHARS:
            self._replies.append((text, exchange, thread))

    def _at(self, key: object) -> list[Thread]:
        return [thread for thread in islice(reversed(self._index.get(key, {})), _CANDIDATES) if thread.exchanges]

    def _repeated(self, exchange: Exchange, prompt: list[LoggedMessage], whole: int) -> Thread | None:
        """A retry, or a second answer. But an opening that was answered, and is sent again, is another user's."""
        has_replies = any(entry.role == "assistant" for entry in prompt)
        for thread in self._at(whole):
            last = thread.last
            if last.prefix == exchange.prefix and (
                last.response is None or _is_copy(last, exchange) or (has_replies and len(thread.exchanges) > 1)
            ):
                return thread
        return None

    def _extended(
        self, exchange: Exchange, prompt: list[LoggedMessage], hashes: list[int]
    ) -> Iterator[tuple[Thread, bool]]:
        """Those whose last prompt starts this one, and whether the reply that they got is here too."""
        for size in reversed(range(1, len(prompt))):
            if hashes[size] not in self._index:
                continue
            following = {part.identity for part in _parts(prompt[size:])}
            for thread in sorted(self._at(hashes[size]), key=lambda one: one.last.prefix != exchange.prefix):
                reply = [part.identity for part in _parts(thread.last.reply)]
                if "assistant" in (prompt[size].role, prompt[size - 1].role) or len(thread.exchanges) > 1:
                    yield thread, not reply or not following.isdisjoint(reply)

    def _edited(self, exchange: Exchange, prompt: list[LoggedMessage]) -> Thread | None:
        """One whose latest turn is in this prompt, whatever became of the history before it."""
        is_answered = False
        for at in reversed(range(len(prompt))):
            for part in prompt[at].parts:
                threads = self._at((exchange.conversation_id, part.identity))
                threads = [one for one in threads if is_answered or one.last.reply]
                if threads:
                    digests = {entry.digest for entry in prompt}
                    shared = {one: len(digests & {e.digest for e in one.last.prompt}) for one in threads}
                    best = max(threads, key=lambda one: (shared[one], one.last.prefix == exchange.prefix))
                    if shared[best] or _is_unique(part) or _has_same_setup(best.last, exchange):
                        return best
            is_answered = is_answered or prompt[at].role == "assistant"
        return None

    def _summarised(self, exchange: Exchange, prompt: list[LoggedMessage], thread: Thread | None) -> Thread | None:
        """The conversation whose history made way for an earlier reply. That call becomes its summary call."""
        said = [part.text for part in _parts(prompt) if part.role != "assistant" and part.kind == "text"]
        owner = None
        for text, call, caller in reversed(self._replies):
            if not caller.exchanges or caller.last is not call or not any(text in one for one in said):
                continue
            if owner is not None:  # One summary can be put together from several calls.
                if len(caller.exchanges) == 1 and caller is not owner:
                    exchange.summary_calls.append(caller.exchanges.pop())
                continue
            if len(caller.exchanges) > 1:  # It asked at the end of the conversation itself.
                found = caller if thread is caller or (not thread and _has_same_setup(call, exchange)) else None
            else:
                found = thread or self._quoted(call, exchange)
            if found is not None and found.exchanges != [call] and _drops_replies(found.last, prompt):
                exchange.summary_calls.append(caller.exchanges.pop())
                owner = found
        return owner

    def _quoted(self, call: Exchange, exchange: Exchange) -> Thread | None:
        """The conversation that a call with a prompt of its own was asked about."""
        asked = "\n".join([part.text for part in _parts(call.prompt)])
        for thread in self._at(exchange.conversation_id):
            if thread.last is not call and _has_same_setup(thread.last, exchange):
                said = [part.text.partition("\n")[0][:_UNIQUE_TEXT_CHARS] for part in _parts(thread.last.prompt)]
                if sum(len(text) for text in set(said) if text in asked) >= _SUMMARY_CHARS:
                    return thread
        return None

    def _named(self, exchange: Exchange) -> Thread | None:
        """Under one id, another system prompt and other tools are a subagent's, or a side call's."""
        threads = self._at(exchange.conversation_id) if exchange.conversation_id else []
        return next((thread for thread in threads if _has_same_setup(thread.last, exchange)), None)


def _chained(before: int, digest: int) -> int:
    return hash((before, digest))


def _parts(entries: Sequence[LoggedMessage]) -> list[Part]:
    return [part for entry in entries for part in entry.parts]


def _is_unique(part: Part) -> bool:
    return len(part.key) >= _UNIQUE_ID_CHARS if part.key else len(part.text) >= _UNIQUE_TEXT_CHARS


def _unique_call_ids(entries: Sequence[LoggedMessage]) -> list[str]:
    return [part.key for part in _parts(entries) if part.kind == "call" and _is_unique(part)]


def _is_failed_summary_call(exchange: Exchange) -> bool:
    """One of our ready summariser's, which got no text or no whole answer."""
    asking = exchange.pages[-1][-1].parts[-1:] if exchange.pages and exchange.pages[-1] else []
    if not (exchange.response and asking and asking[0].text.startswith(SUMMARY_PROMPT_START)):
        return False
    calls_tool = any(part.kind == "call" for part in _parts(exchange.reply))
    return exchange.is_unfinished or calls_tool or not exchange.reply_text


def _is_copy(one: Exchange, other: Exchange) -> bool:
    """The same request, logged twice."""
    return bool(one.response and one.response.id) and (one.response, one.start_s) == (other.response, other.start_s)


def _has_same_setup(one: Exchange, other: Exchange) -> bool:
    """The same tools in any order, or else the same system prompt."""
    tools = [{piece.text for piece in each.prefix if piece.label == "tools"} for each in (one, other)]
    return tools[0] == tools[1] and (bool(tools[0]) or [p.text for p in one.prefix] == [p.text for p in other.prefix])


def _drops_replies(before: Exchange, prompt: list[LoggedMessage]) -> bool:
    kept = {part.identity for part in _parts(prompt)}
    return any(p.role == "assistant" and p.identity not in kept for p in _parts([*before.prompt, *before.reply]))
