import simulator


def read(folder, toml, name="scenario.toml"):
    """The sessions of a scenario whose version line is left out."""
    path = folder / name
    path.write_text(f"scenario = 1\n{toml}", encoding="utf-8")
    return list(simulator.load(path))
