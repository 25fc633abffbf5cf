"""A Ray of the study's own, which listens on loopback and contacts nothing."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

# Read when Ray is imported. Without the first, Ray swaps 127.0.0.1 for the machine's address on the network.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else Ray leaves one in the home folder

import ray
from ray._private.node import Node


@contextmanager
def local_ray() -> Iterator[None]:
    # The API server asks cloud metadata addresses where it runs, and no setting stops it. Nor is it needed.
    # "local" never joins another cluster, and naming the TPUs keeps Ray from asking the cloud for them.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(
            address="local",
            include_dashboard=False,
            resources={"TPU": 0},
            log_to_driver=False,
            logging_level=logging.WARNING,
            configure_logging=False,
        )
    try:
        yield
    finally:
        ray.shutdown()
