"""Finding the sessions under some paths, and preparing them for a replay."""
