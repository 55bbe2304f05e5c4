"""Replay coding-agent sessions against compaction strategies. The names in `__all__` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simulator.core.client_controls import (
    ClientControls,
    ClientSetting,
    HabitChange,
    HabitSigns,
    InForce,
    OwnSettings,
    SettingEntry,
)
from simulator.core.context import PERSISTED, CompactionPlan, Context
from simulator.core.strategy import Pipeline, Stage, Strategy
from simulator.core.summaries import SUMMARY_PROMPT_TOKENS, Summary
from simulator.core.summariser import Summariser, SummaryReply, SummaryRequest
from simulator.errors import ConformanceError, InputError, SimulatorError, StrategyError, UsageError, unknown_name
from simulator.facts import ClientFacts, client_facts, model_facts
from simulator.parameters import Amount, Configurable, Count, Fraction, Positive, expand_size
from simulator.providers.cache import Cache, CacheOutcome, CacheRequest
from simulator.providers.prices import Rates
from simulator.providers.windows import model_window_tokens, session_window_tokens
from simulator.recorder import record
from simulator.replay.fake_summariser import FakeSummariser
from simulator.scratch import Scratch
from simulator.sessions.corpus import Corpus, load
from simulator.transcript.files import Skip, SourceFile
from simulator.transcript.folders import repository_folder
from simulator.transcript.model import (
    Block,
    Breakpoint,
    Conversation,
    Event,
    Input,
    InstructionsEdit,
    Kind,
    ManualCompaction,
    Need,
    NewPrefix,
    PrefixChange,
    RecordedCall,
    RecordedClearing,
    RecordedCompaction,
    RecordedEdit,
    RecordedKeepWarm,
    Resume,
    Rewind,
    Role,
    Service,
    Session,
    Shrink,
    SideCall,
    SideRequest,
    Spawn,
    Step,
    ThinkingSwitch,
    Tool,
    Usage,
)
from simulator.transcript.reader import Reader
from simulator.user_code.plugins import is_users, load_object

if TYPE_CHECKING:
    from simulator.advising.advise import advise
    from simulator.advising.sweep import sweep
    from simulator.analysis.comparison import compare
    from simulator.analysis.standing import league
    from simulator.calibrating.calibrate import calibrate
    from simulator.conformance import check_strategy
    from simulator.explaining import explain
    from simulator.exporting import export
    from simulator.gating import check_gate, gate
    from simulator.live.compactor import Compactor
    from simulator.reporting import report
    from simulator.running.catalogue import strategies
    from simulator.running.runner import run
    from simulator.tables.results import Results
    from simulator.viewing import view

# These need polars, matplotlib or asyncio, which `simulate --help` must not wait for.
_LAZY = {
    "Compactor": "simulator.live.compactor",
    "Results": "simulator.tables.results",
    "advise": "simulator.advising.advise",
    "calibrate": "simulator.calibrating.calibrate",
    "check_gate": "simulator.gating",
    "check_strategy": "simulator.conformance",
    "compare": "simulator.analysis.comparison",
    "explain": "simulator.explaining",
    "export": "simulator.exporting",
    "gate": "simulator.gating",
    "league": "simulator.analysis.standing",
    "report": "simulator.reporting",
    "run": "simulator.running.runner",
    "strategies": "simulator.running.catalogue",
    "sweep": "simulator.advising.sweep",
    "view": "simulator.viewing",
}

__all__ = [
    "PERSISTED",
    "SUMMARY_PROMPT_TOKENS",
    "Amount",
    "Block",
    "Breakpoint",
    "Cache",
    "CacheOutcome",
    "CacheRequest",
    "ClientControls",
    "ClientFacts",
    "ClientSetting",
    "CompactionPlan",
    "Compactor",
    "Configurable",
    "ConformanceError",
    "Context",
    "Conversation",
    "Corpus",
    "Count",
    "Event",
    "FakeSummariser",
    "Fraction",
    "HabitChange",
    "HabitSigns",
    "InForce",
    "Input",
    "InputError",
    "InstructionsEdit",
    "Kind",
    "ManualCompaction",
    "Need",
    "NewPrefix",
    "OwnSettings",
    "Pipeline",
    "Positive",
    "PrefixChange",
    "Rates",
    "Reader",
    "RecordedCall",
    "RecordedClearing",
    "RecordedCompaction",
    "RecordedEdit",
    "RecordedKeepWarm",
    "Results",
    "Resume",
    "Rewind",
    "Role",
    "Scratch",
    "Service",
    "Session",
    "SettingEntry",
    "Shrink",
    "SideCall",
    "SideRequest",
    "SimulatorError",
    "Skip",
    "SourceFile",
    "Spawn",
    "Stage",
    "Step",
    "Strategy",
    "StrategyError",
    "Summariser",
    "Summary",
    "SummaryReply",
    "SummaryRequest",
    "ThinkingSwitch",
    "Tool",
    "Usage",
    "UsageError",
    "advise",
    "calibrate",
    "check_gate",
    "check_strategy",
    "client_facts",
    "compare",
    "expand_size",
    "explain",
    "export",
    "gate",
    "is_users",
    "league",
    "load",
    "load_object",
    "model_facts",
    "model_window_tokens",
    "record",
    "report",
    "repository_folder",
    "run",
    "session_window_tokens",
    "strategies",
    "sweep",
    "unknown_name",
    "view",
]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("simulator.plots")
    if name in _LAZY:
        module = import_module(_LAZY[name])
        return getattr(module, name)
    if name == "__version__":
        return import_module("importlib.metadata").version("compaction-workbench")
    raise AttributeError(f"module 'simulator' has no attribute '{name}'")
