import errno
import os
import stat

import pytest

import cgpdg
from cgpdg.core.file_access import atomic_path


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "Full"), cgpdg.FileError)]
)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, fault, raised):
    def write_half():
        with atomic_path(tmp_path / "a.csv") as temporary:
            temporary.write_text("half")
            raise fault

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(raised):
        write_half()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "old")]


def test_a_disk_that_fills_while_saving(tmp_path):
    resource = pytest.importorskip("resource")
    model, limits = cgpdg.example("asia"), resource.getrlimit(resource.RLIMIT_FSIZE)
    cgpdg.save(model, tmp_path / "a.json")
    old = (tmp_path / "a.json").read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(cgpdg.FileError, match="a.json cannot be written"):
            cgpdg.save(model, tmp_path / "a.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_links_and_permissions_stay(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link.csv.gz"
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    with atomic_path(link) as temporary:
        assert temporary.name.endswith(".csv.gz")
        assert not temporary.stat().st_mode & 0o077
        temporary.write_text("new")
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "new", 0o640)


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(cgpdg.FileError, match="is a folder"), atomic_path(tmp_path):
        pass
