"""When two files hold the same request, whatever their formats and names, and though one is an export."""

import hashlib
from collections import Counter

from simulator.transcript.model import Session
from simulator.transcript.walk import all_blocks

_REQUEST_SALT = "compaction-workbench request"


def name_requests(session: Session, seen: Counter[str]) -> None:
    """Give an id to each request that lacks one. It is the same request only in a file with the same content.

    `seen` serves the sessions of one source, of which two may be alike without being copies.
    """
    if all(step.request_id for conversation in session.conversations for step in conversation.steps):
        return
    # The digest alone is too short: among many thousands of files, two would share one.
    lengths = [[len(block.text) for block in all_blocks(conversation)] for conversation in session.conversations]
    content = _salted(session.digest, f"{session.started_at_s} {lengths}")
    seen[content] += 1
    for position, conversation in enumerate(session.conversations):
        for index, step in enumerate(conversation.steps):
            step.request_id = step.request_id or f"{content}/{seen[content]}/{position}/{index}"


def hidden_request_id(session: Session, request_id: str) -> str:
    """The form in which ids are compared and exported. The salt is shared, so that a copy is still billed once."""
    return request_id if session.is_export else _salted(_REQUEST_SALT, request_id)


def hidden_session_id(session: Session) -> str:
    """Salted with the session's opening text, which an export lacks and which stays the same as the session grows."""
    if session.is_export:
        return session.id
    return _salted(next((block.text for block in all_blocks(session.conversations[0]) if block.text), ""), session.id)


def request_key(session: Session, request_id: str) -> int:
    """Equal for the copies of one request."""
    digest = hashlib.blake2b(hidden_request_id(session, request_id).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _salted(salt: str, value: str) -> str:
    return hashlib.blake2b(f"{salt}\0{value}".encode(errors="replace"), digest_size=8).hexdigest()
