"""`study stop`."""

import time
from pathlib import Path

from study.folder.layout import Folder
from study.views.console import say


def stop(path: Path) -> None:
    """Asks through a file, which works from any process that can see the folder, and waits for the run to end."""
    folder = Folder(path)
    if not folder.in_use():
        folder.require_study()
        say(f"Nothing is running in {path}.")
        return
    folder.stop_request.touch()
    say("Waiting for the running trials to be saved.")
    while folder.in_use():
        time.sleep(0.5)
    say("Stopped. The command that started the study resumes it.")
