"""The live driver: a strategy on a running agent's messages. Each framework's adapter is a module of its name."""
