import os
import time

import pytest

from asched_services.agent.folders import Folders


def ended(folders, pod, *, age_s=0, size=0, settled=True):
    folder = folders.of_binding(pod, 1)
    folder.path.mkdir()
    folder.note(settled=settled)
    (folder.path / "output-0").write_bytes(bytes(size))
    for file in folder.path.iterdir():
        os.utime(file, (time.time() - age_s,) * 2)
    return folder


@pytest.mark.parametrize(("keep_s", "most_bytes"), [(150, 10**9), (10**9, 150_000)])
def test_old_output_goes_first_and_never_that_of_a_task_whose_end_is_not_reported(tmp_path, keep_s, most_bytes):
    folders = Folders(tmp_path)
    ages = {"new": 100, "old": 200, "older": 300, "unreported": 400, "running": 500}
    made = {pod: ended(folders, pod, age_s=age, size=100_000, settled=pod != "running") for pod, age in ages.items()}
    folders.prune({made["unreported"].path}, keep_s, most_bytes)
    assert [pod for pod in ages if folders.of_pod(pod)] == ["new", "unreported", "running"]


def test_two_agents_cannot_have_the_same_folders(tmp_path):
    first = Folders(tmp_path)
    with pytest.raises(BlockingIOError):
        Folders(tmp_path)
    assert first.of_pod("absent") is None


def test_a_record_that_a_power_cut_tore_keeps_its_whole_lines(tmp_path):
    folder = ended(Folders(tmp_path), "torn", settled=False)
    folder.note(pid=7)
    with (folder.path / "record").open("ab") as record:
        record.write(b'{"stat\0\0')
    assert (folder.record().pid, folder.record().status) == (7, None)
    folder.note(settled=True)
    assert folder.record().settled
