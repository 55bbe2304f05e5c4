"""Agent frameworks' own context hooks. Each module imports its framework only once it has met code for it."""
