"""The built-in strategies, and the stages that they are composed from."""
