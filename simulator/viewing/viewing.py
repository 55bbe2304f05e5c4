"""`simulator.view`"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

from simulator.advising.advise import unmet_what_if
from simulator.advising.evidence import Evidence
from simulator.errors import UsageError
from simulator.explaining.explanation import usual_strategy
from simulator.outputs import FileKind, check_replaceable, user_path, write_file
from simulator.parameters import Count, convert
from simulator.running.configuration import Configuration, Options, StrategyLike, configure
from simulator.running.runner import execute
from simulator.running.visit import on_one_state
from simulator.sessions.corpus import Corpus, Paths, as_corpus
from simulator.viewing.index_page import costliest_first, file_name, index_page
from simulator.viewing.session_page import session_page
from simulator.viewing.tasks import Tasks

PAGES = 20
_INDEX_NAME = "index.html"
_MARK = rb'<meta name="generator" content="compaction-workbench view 1%s">'
_PAGE = FileKind("a session's page", _MARK % b"( listed)?", is_private=True)
_LISTED_PAGE = FileKind("a session's page", _MARK % b" listed", is_private=True)
_INDEX = FileKind("a list of sessions", _MARK % b" index", is_private=True)


def view(
    corpus: Corpus | Paths | None = None,
    strategy: StrategyLike | list[StrategyLike] | None = None,
    *,
    session: str | None = None,
    pages: int = PAGES,
    out: str | os.PathLike[str] | None = None,
    params: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Path:
    """Write pages that show sessions request by request, and return the one to open. **They hold transcript text.**

    Args:
        corpus: From `load`, or paths. None means the bundled scenarios.
        strategy: One or two, to show beside what really happened. The other arguments are as for `run`.
        session: The start of a session's id, to write only its page. Without it, a folder gets a list of all sessions.
        pages: How many of the costliest sessions get a page in that folder.
        out: The page or the folder. By default `session.html` for one session, and `session-pages` for several.
    """
    corpus, count = as_corpus(corpus), convert(pages, Count, "--pages")
    configurations = _sides(corpus, strategy, params, options)
    if session is not None or (out is not None and user_path(out).suffix.lower() in (".html", ".htm")):
        check_replaceable(path := user_path("session.html" if out is None else out), _PAGE)
        write_file(path, session_page(corpus, configurations, session), _PAGE)
        return path
    folder = user_path("session-pages" if out is None else out)
    if out is not None:
        _check_folder(folder)
    written = _folder_pages(corpus, configurations, count, may_stand_alone=out is None)
    if isinstance(written, str):
        write_file(path := user_path("session.html"), written, _PAGE)
        return path
    _write_folder(folder, written)
    return folder / _INDEX_NAME


def _sides(
    corpus: Corpus,
    strategy: StrategyLike | list[StrategyLike] | None,
    params: Mapping[str, Any] | None,
    options: Options,
) -> list[Configuration]:
    """What really happened comes first, unless the sessions are invented or the options depart from it."""
    asked = configure(strategy or usual_strategy(corpus, params, options), params, options)
    replayed = [one for one in asked if one.label != "recorded"]
    if len(replayed) > 2:
        raise UsageError(f"view shows one strategy or two, not {len(asked)}.")
    has_bill = usual_strategy(corpus, None, options) == "recorded" and not unmet_what_if(options)
    return [*configure("recorded", None, options), *replayed] if has_bill else asked


@on_one_state
def _folder_pages(
    corpus: Corpus, configurations: Sequence[Configuration], count: int, *, may_stand_alone: bool
) -> dict[str, str] | str:
    """Each page by its file's name, with the index last. A lone session that may stand alone gets only its page."""
    listed = execute(corpus, configurations[:1], probes=[Evidence, Tasks])
    ids: list[str] = costliest_first(listed)["session_id"].to_list()
    if len(ids) == 1 and may_stand_alone:
        return session_page(corpus, configurations, ids[0])
    pages = {file_name(one): session_page(corpus, configurations, one, is_in_folder=True) for one in ids[:count]}
    return pages | {_INDEX_NAME: index_page(listed, set(ids[:count]))}


def _check_folder(folder: Path) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder, so it is left alone; name another, or a page that ends in .html.")
    check_replaceable(folder / _INDEX_NAME, _INDEX)


def _write_folder(folder: Path, pages: Mapping[str, str]) -> None:
    """Pages that an earlier index listed are removed, or the folder would pass on sessions that it no longer shows."""
    _check_folder(folder)
    kinds = {name: _INDEX if name == _INDEX_NAME else _LISTED_PAGE for name in pages}
    for name, kind in kinds.items():
        check_replaceable(folder / name, kind)
    for name, kind in kinds.items():
        write_file(folder / name, pages[name], kind)
    for path in folder.glob("session-*.html"):
        if path.name not in pages and not path.is_symlink():
            with suppress(UsageError, OSError):
                check_replaceable(path, _LISTED_PAGE)
                path.unlink()
