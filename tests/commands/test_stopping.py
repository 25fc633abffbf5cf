import fcntl
import threading
import time

from study.folder.layout import Folder
from study.running.stopping import stop


def test_a_detached_run_is_stopped_although_it_has_not_yet_claimed_its_folder(tmp_path):
    folder, heard = Folder(tmp_path), []
    (tmp_path / ".detached").mkdir()
    with (tmp_path / ".detached" / "alive").open("w") as alive:
        fcntl.flock(alive, fcntl.LOCK_EX)

        def slow_to_start():
            time.sleep(0.5)
            with folder.claimed():
                deadline = time.monotonic() + 10
                while not folder.stop_request.exists() and time.monotonic() < deadline:
                    time.sleep(0.05)
                heard.append(folder.stop_request.exists())

        (run := threading.Thread(target=slow_to_start)).start()
        stop(tmp_path)
        run.join()
    assert heard == [True]
