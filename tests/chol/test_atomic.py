"""Replacing a file changes its content and nothing else about it."""

import os
import stat

import pytest

from chol.__main__ import main
from chol.atomic import replacing


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("kept", [0o600, 0o664, 0o755], ids=oct)
def test_factor_keeps_the_mode_of_its_output_and_a_link_to_it(tmp_path, kept):
    a, output, link = tmp_path / "a.csv", tmp_path / "l.csv", tmp_path / "link.csv"
    a.write_text("4")
    output.touch()
    output.chmod(kept)
    link.symlink_to(output)
    assert main(["factor", str(a), "-o", str(link)]) == 0
    assert (output.read_text(), mode(output), link.is_symlink()) == ("2.0\n", kept, True)


def test_a_draft_is_as_private_as_the_file_and_a_new_file_follows_the_umask(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    with replacing(private):
        assert [mode(path) for path in tmp_path.iterdir()] == [0o600, 0o600]
    (usual := tmp_path / "usual").touch()
    with replacing(tmp_path / "new"):
        pass
    assert mode(tmp_path / "new") == mode(usual)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_a_users_file_theirs(tmp_path):
    (path := tmp_path / "theirs").touch()
    os.chown(path, 1234, 5678)
    with replacing(path):
        pass
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as file:
            file.write(b"table")
        assert (reader.read(), pipe.is_fifo()) == (b"table", True)
