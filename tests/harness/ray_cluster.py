"""Runs the harness against a new Ray cluster of two nodes, each with room for one cell."""

import socket
import sys

from ray.cluster_utils import Cluster

from memrig_harness.cli import app

if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    node = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "include_dashboard": False}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    try:
        cluster.add_node(**node)
        status = app.main([*sys.argv[1:], "--address", cluster.address])
    finally:
        cluster.shutdown()
    sys.exit(status)
