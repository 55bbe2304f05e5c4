"""What the accounts behind `default`, `ladder` and `funnel` claim, measured on any corpus."""

import os

import simulator
from strategies.claims import of_default, of_funnel, of_ladder
from strategies.claims.bench import Bench, Finding

__all__ = ["Finding", "Findings", "check_claims"]

_TESTS = {"default": of_default.TESTS, "ladder": of_ladder.TESTS, "funnel": of_funnel.TESTS}


class Findings(tuple[Finding, ...]):
    """Prints as a Markdown table."""

    def __str__(self) -> str:
        rows = [("Claim", "ClaimStatus", "Measured"), ("---",) * 3, *self]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def __repr__(self) -> str:
        return "\n".join(f"{finding.verdict}: {finding.claim}" for finding in self)

    def _repr_markdown_(self) -> str:
        return str(self)


def check_claims(
    corpus: simulator.Corpus | str | os.PathLike[str] | None, account: str, *, jobs: int | None = None
) -> Findings:
    """Test one account's claims. A claim with several parts gets a finding for each.

    Args:
        corpus: From `simulator.load`, or a path. None means the bundled scenarios.
        account: `default`, `ladder` or `funnel`.
        jobs: Worker processes; by default one for each core.
    """
    if account not in _TESTS:
        raise simulator.unknown_name("account", account, _TESTS)
    bench = Bench(corpus if isinstance(corpus, simulator.Corpus) else simulator.load(corpus), jobs)
    return Findings(finding for test in _TESTS[account] for finding in test(bench))
