"""From a corpus and configurations to result tables."""
