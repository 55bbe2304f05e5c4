"""A function of messages or of a request, or a framework's own hook, as a strategy."""

from strategies.messages.hook import Hook, Request
from strategies.messages.strategy import MessagesFunction

__all__ = ["Hook", "MessagesFunction", "Request"]
