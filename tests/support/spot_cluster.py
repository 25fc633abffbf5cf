"""A head and one worker on loopback. It prints its address, and swaps the worker whenever a file appears."""

import sys
import time
from pathlib import Path
from unittest import mock

import study  # noqa: F401  (silences Ray)

from ray._private.node import Node  # isort: skip
from ray.cluster_utils import Cluster  # isort: skip
from ray.core.generated.autoscaler_pb2 import DrainNodeReason  # isort: skip

orders = Path(sys.argv[1])
options = {"resources": {"TPU": 0}, "include_dashboard": False, "node_ip_address": "127.0.0.1"}
with mock.patch.object(Node, "start_api_server"):
    cluster = Cluster()
    cluster.add_node(num_cpus=0, **options)
    worker = cluster.add_node(num_cpus=1, **options)
    print(cluster.address, flush=True)
    while True:
        time.sleep(0.1)
        if orders.exists():
            deadline = int(time.time() * 1000) + 500
            cluster.head_node.get_gcs_client().drain_node(
                worker.node_id, DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION, "spot", deadline
            )
            time.sleep(1)
            cluster.remove_node(worker, allow_graceful=True)
            worker = cluster.add_node(num_cpus=1, **options)
            orders.unlink()
