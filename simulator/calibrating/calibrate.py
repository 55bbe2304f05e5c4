"""`simulator.calibrate`, and the replay of `recorded` that other commands add to their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack, overload

from simulator.analysis.calibration import Calibration, calibration_of, calibration_table
from simulator.replay.probes import Probe
from simulator.running.configuration import Configuration, Options, configure
from simulator.running.runner import execute, run
from simulator.sessions.corpus import Corpus, Paths
from simulator.tables.results import Results

if TYPE_CHECKING:
    from simulator.calibrating.recovery import Recovery


@overload
def calibrate(corpus: Corpus | Paths, *, recovery: Literal[True], **options: Any) -> "Recovery": ...
@overload
def calibrate(corpus: Corpus | Paths, **options: Unpack[Options]) -> Calibration: ...
def calibrate(corpus: Corpus | Paths, **options: Any) -> "Calibration | Recovery":
    """Replay what the client did, and compare the predicted cache reads and cost with the recorded ones.

    With `recovery=True`, compare what agents really re-read after compactions with what the replay charges.
    """
    if isinstance(options.get("recovery"), bool) and options.pop("recovery"):
        from simulator.calibrating.recovery import calibrate_recovery  # It needs numpy, which a plain run does not.

        return calibrate_recovery(corpus, **options)
    options["blind"] = True
    return calibration_of(run(corpus, "recorded", **options))


class CalibratedResults(NamedTuple):
    asked: Results
    """The runs that were asked for, with a `calibration` table unless the model was changed."""
    with_recorded: Results
    """The same runs, followed by `recorded` if it was not among them."""


def execute_calibrated(
    corpus: Corpus, configurations: Sequence[Configuration], *, probes: Sequence[Callable[[], Probe]] = ()
) -> CalibratedResults:
    """`execute`, with a replay of `recorded` that shows the real bill and how well the cache model fits."""
    settings, shown = configurations[0].settings, list(configurations)
    recorded = replace(configure("recorded", None, {})[0], settings=settings, is_probed=False)
    position = next((n for n, one in enumerate(shown) if one.name == "recorded" and one.settings == settings), None)
    if position is None:
        position = len(shown)
        shown.append(recorded)
    replayed = list(shown)
    if (settings.cache or settings.ttl) and not settings.model:  # Calibration needs the cache that the provider had.
        position = len(replayed)
        replayed.append(replace(recorded, settings=replace(settings, cache=None, ttl=None, cache_parameters={})))
    everything = execute(corpus, replayed, probes=probes)
    run_ids = everything.runs["run_id"]
    asked = everything.only(run_ids[: len(configurations)])
    if not settings.model:  # Another model's token counts cannot be held against the recorded ones.
        asked = asked.with_tables(calibration=calibration_table(everything.only([run_ids[position]])))
    return CalibratedResults(asked, everything.only(run_ids[: len(shown)]))
