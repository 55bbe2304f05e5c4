"""A plain function from messages to messages, as a strategy."""

from strategies.messages.strategy import MessagesFunction

__all__ = ["MessagesFunction"]
