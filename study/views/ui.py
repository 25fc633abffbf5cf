"""`study ui`: MLflow's server on a study's own database, on loopback, with nothing on that a study does not need."""

import os
import socket
import sys
from pathlib import Path

from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.folder.lock import Lock
from study.views.console import say
from study.views.standing import Standing
from study.views.tracking import Tracker, local_uri
from trainables.errors import InputError

_HOST = "127.0.0.1"
_SERVER_SETTINGS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


def require_port(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise InputError(f"Cannot use port {port}: {os.strerror(error.errno or 0)}. Choose another --port.") from None


def serve(path: Path, port: int) -> None:
    folder = Folder(path)
    lock = Lock.read(folder)
    page = ""
    if not folder.in_use():  # a killed run leaves MLflow behind the ledger
        with folder.claimed():
            tracker = Tracker(folder, lock, None)
            tracker.sync(Standing.of(Ledger(folder.ledger), live=False))
            tracker.attach_files()
            page = f"/#/experiments/{tracker.experiment_id}/runs"
    say(f"MLflow on {folder.shown}: http://{_HOST}:{port}{page}  (Ctrl-C ends it)")
    # The server takes many options from MLFLOW_* variables, which are meant for another server than this one.
    ours = ("MLFLOW_DISABLE_TELEMETRY", "MLFLOW_MODEL_CATALOG_URI")
    environment = {name: value for name, value in os.environ.items() if name in ours or not name.startswith("MLFLOW_")}
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", local_uri(folder), "--artifacts-destination", str(folder.artifacts)]
    command += ["--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, command, environment | _SERVER_SETTINGS)
