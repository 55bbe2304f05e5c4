"""Scenarios: invented sessions, scripted or generated, from a TOML file."""

from corpora.synthetic.reader import ScenarioReader

__all__ = ["ScenarioReader"]
