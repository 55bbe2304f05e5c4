"""Logs with a record for each request. An envelope gives `Exchange`s, and `sessions_of` rebuilds the conversations."""
