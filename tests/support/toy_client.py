"""Sessions as a simple Claude Code would write them under some settings, with usage worked out here."""

from support.claude_files import Transcript, use

MODEL = "claude-opus-4-7"  # $5 in, $25 out, $0.50 read, $6.25 written for 5 minutes and $10 for an hour.
PREFIX_TOKENS, GROWTH_TOKENS, SUMMARY_TOKENS, OUTPUT_TOKENS = 20_000, 8000, 3000, 50
DAY_S = 86_400


def write_sessions(
    folder,
    count,
    requests=45,
    *,
    threshold=367_000,
    ttl="5m",
    pause_s=0,
    first_day=0,
    project="/a",
    growth_tokens=GROWTH_TOKENS,
):
    """One session a day. Each tenth request follows a pause. Returns what their turns cost."""
    cost_usd = 0.0
    for day in range(first_day, first_day + count):
        transcript = Transcript(f"s{day}", at_s=day * DAY_S, version="2.1.358", cwd=project).user()
        prompt, cached = PREFIX_TOKENS, 0
        for number in range(requests):
            key, line = f"{day}-{number}", f"total_{day}_{number // 2} = sum(line.amount for line in ledger)"
            if prompt >= threshold:
                boundary = {"trigger": "auto", "preTokens": prompt}
                transcript.add("system", subtype="compact_boundary", compactMetadata=boundary, after_s=30)
                transcript.user("What happened so far. " * 400, isCompactSummary=True, after_s=0)
                prompt, cached = PREFIX_TOKENS + SUMMARY_TOKENS, 0
            elif pause_s and number and number % 10 == 0:
                transcript.user("Carry on.", after_s=pause_s)
                cached *= pause_s < (3600 if ttl == "1h" else 300)
            written = prompt - cached
            usage = (0, cached, written, OUTPUT_TOKENS, written * (ttl == "1h"))
            cost_usd += (cached * 0.5 + written * (10 if ttl == "1h" else 6.25) + OUTPUT_TOKENS * 25) / 1e6
            path = f"{project}/f{number // 2}.py"
            edit = use(f"c{key}", "Edit", file_path=path, old_string=line, new_string="pass")
            call = edit if number % 2 else use(f"c{key}", "Read", file_path=path)
            transcript.assistant(f"m{key}", call, usage, model=MODEL, stop="tool_use")
            transcript.result(f"c{key}", "ok" if number % 2 else line)
            prompt, cached = prompt + growth_tokens, prompt
        transcript.write(folder / f"s{day}.jsonl")
    return cost_usd
