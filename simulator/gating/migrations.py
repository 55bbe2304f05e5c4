"""How a baseline that an earlier release wrote is compared with a run of today's."""

import json
from typing import Any

from msgspec.structs import replace

from simulator.gating.measured_side import MeasuredSide, compared_settings
from simulator.running.configuration import Options, configure
from simulator.tables.results import Results


def options_as_written(baseline: MeasuredSide) -> Options:
    """Options under which today's release replays as the baseline's did. Version 1 carried no unexplained misses."""
    return {"blind": True} if baseline.version == 1 else {}


def redefined_metrics(baseline: MeasuredSide) -> list[str]:
    """The metrics that meant something else when the baseline was written, and so cannot be compared with it."""
    return ["missed_needs"] if baseline.version == 1 else []


def completed_settings(baseline: MeasuredSide, names: set[str]) -> dict[str, Any]:
    """The baseline's settings. One of `names` that its release did not have gets the value that it had in effect."""
    (plain,) = configure("none", None, options_as_written(baseline))
    defaults = compared_settings(json.loads(plain.settings_json))
    return {name: defaults[name] for name in names & defaults.keys()} | baseline.settings


def with_exports_renewed(baseline: MeasuredSide, results: Results) -> MeasuredSide:
    """Exporting the same transcripts with a later release gives other bytes, so ids and turns identify its sessions."""
    if baseline.version > 1:
        return baseline
    digests = dict(results.sessions.filter("is_export").select("session_id", "digest").iter_rows())
    renewed = {key: replace(sums, digest=digests.get(key, sums.digest)) for key, sums in baseline.sessions.items()}
    return replace(baseline, sessions=renewed)
