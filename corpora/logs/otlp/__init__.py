"""OpenTelemetry in OTLP's JSON: the GenAI conventions, OpenInference, and Claude Code's own telemetry."""

from corpora.logs.otlp.reader import OtlpReader

__all__ = ["OtlpReader"]
