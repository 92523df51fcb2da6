"""A file that is replaced keeps its permissions and links, and is never left half written."""

import os
import resource
import stat
from pathlib import Path

import pytest

from mrftext.disk import atomic
from mrftext.pages.paths import check_outputs


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "result.png"
    path.write_bytes(b"old")
    return path


def replace(path):
    with atomic(path) as file:
        file.write(b"new")


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("kept", [0o600, 0o640, 0o664, 0o444], ids=oct)
def test_the_mode_is_kept_and_the_date_is_not(old, kept):
    old.chmod(kept)
    os.utime(old, (0, 0))
    with atomic(old) as file:
        file.write(b"new")
        assert mode(file.fileno()) == 0o600
    assert (old.read_bytes(), mode(old)) == (b"new", kept)
    assert old.stat().st_mtime > 0


def test_a_new_file_follows_the_umask(old):
    replace(old.with_name("new.png"))
    assert mode(old.with_name("new.png")) == mode(old)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_and_group_are_kept_or_the_group_gains_nothing(old, monkeypatch):
    def refuse(*_):
        raise PermissionError

    os.chown(old, 1234, 5678)
    old.chmod(0o664)
    replace(old)
    assert (old.stat().st_uid, old.stat().st_gid, mode(old)) == (1234, 5678, 0o664)
    monkeypatch.setattr(os, "chown", refuse)
    replace(old)
    assert mode(old) == 0o644


def test_extended_attributes_are_kept(old):
    try:
        os.setxattr(old, "user.shelf", b"B7")
    except AttributeError, OSError:
        pytest.skip("this file system has no extended attributes")
    replace(old)
    assert os.getxattr(old, "user.shelf") == b"B7"


def test_a_symbolic_link_is_followed_and_a_hard_link_keeps_the_old_content(old, tmp_path):
    link, snapshot = tmp_path / "links/link.png", tmp_path / "snapshot.png"
    link.parent.mkdir()
    link.symlink_to(Path("..", old.name))
    snapshot.hardlink_to(old)
    replace(link)
    assert link.is_symlink()
    assert (old.read_bytes(), snapshot.read_bytes()) == (b"new", b"old")


def test_only_ordinary_files_are_replaced(old, tmp_path):
    pipe, link = tmp_path / "pipe", tmp_path / "link.png"
    os.mkfifo(pipe)
    link.symlink_to(pipe)
    with pytest.raises(OSError, match=r"link\.png: it is not an ordinary file"):
        replace(link)
    with pytest.raises(OSError, match=r"link\.png: it is not an ordinary file"):
        check_outputs([old, link], [])
    with pytest.raises(OSError, match="pipe: it is not an ordinary file"):
        check_outputs([old], [], report=pipe)
    assert pipe.is_fifo()


def test_a_full_disk_is_named_and_leaves_the_old_file(old):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write .*result\.png"):
            replace(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]
