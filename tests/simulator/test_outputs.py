"""The one way to write a file."""

import os
import stat

import pytest

from simulator import UsageError
from simulator.outputs import FileKind, drafting, user_path, write_file

NOTE = FileKind("a note", rb"\ANote:")


@pytest.mark.parametrize("before", [None, "", "\n", "Note: old"])
def test_a_free_name_an_empty_file_and_our_own_kind_are_written(tmp_path, before):
    path = tmp_path / "note"
    if before is not None:
        path.write_text(before)
    write_file(path, "Note: new", NOTE)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("Note: new", [path])


@pytest.mark.parametrize("before", ["Mine", " " * 100_000 + "Mine"], ids=["short", "blank at first"])
def test_another_kind_is_replaced_only_when_the_user_named_it(tmp_path, before):
    (path := tmp_path / "mine").write_text(before)
    with pytest.raises(UsageError, match="is not a note"):
        write_file(path, "Note: new", NOTE)
    assert path.read_text() == before
    write_file(path, "Note: new", None)
    assert path.read_text() == "Note: new"


def test_a_link_is_written_through_and_a_private_file_stays_private(tmp_path):
    (target := tmp_path / "target").write_text("Note: old")
    target.chmod(0o600)
    (link := tmp_path / "link").symlink_to("target")
    write_file(link, "Note: new", NOTE)
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "Note: new", 0o600)


def test_a_failure_half_way_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "note").write_text("Note: old")
    with pytest.raises(KeyboardInterrupt), drafting(path, NOTE) as draft:
        draft.write_text("Note: n")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("Note: old", [path])


@pytest.mark.parametrize("name", ["n" * 300, "loop", "file/below", "."], ids=lambda name: name[:10])
@pytest.mark.parametrize("kind", [NOTE, None])
def test_an_unusable_path_gets_a_sentence(tmp_path, name, kind):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "file").touch()
    with pytest.raises(UsageError):
        write_file(tmp_path / name, "Note:", kind)


def test_a_stream_is_written_in_place():
    reading, writing = os.pipe()
    write_file(f"/dev/fd/{writing}", "Note:", None)
    assert os.read(reading, 99) == b"Note:"
    os.close(reading)
    os.close(writing)


def test_a_tilde_before_no_users_name_is_an_ordinary_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert user_path("~no-such-user") == tmp_path / "~no-such-user"
