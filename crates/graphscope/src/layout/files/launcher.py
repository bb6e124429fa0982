"""The stock coordinator, with a launcher that starts processes in pods but creates no objects."""

from __future__ import annotations

import base64
import json
import os
import shlex
import socket
import subprocess

from graphscope.proto import message_pb2, types_pb2
from gscoordinator import coordinator
from gscoordinator.servicer.graphscope_one import service

FRONTEND_POD, FRONTEND_HOST = os.environ["FRONTEND_POD"], os.environ["FRONTEND_HOST"]
# One graph at a time is served from each slot: the Service has the ports of all of them.
SLOTS, GREMLIN_PORT, CYPHER_PORT, PEER_PORT, RPC_PORT = range(2), 8182, 7687, 8300, 8400
LEARNING_PORT = 8500


def shell(pod: str, container: str, script: str, stdin: bytes = b"") -> str:
    command = ["kubectl", "exec", "-i", pod, "-c", container, "--", "bash", "-ec", script]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True, timeout=60).stdout.decode()


def giectl(*arguments: object) -> str:
    return "$GRAPHSCOPE_HOME/bin/giectl " + shlex.join(map(str, arguments))


class Launcher(service.OperatorLauncher):  # type: ignore[misc]
    def __init__(self, config: object) -> None:
        super().__init__(config)
        self.hosts_list = self._pod_name_list = self.hosts
        self.slots: dict[int, int] = {}
        self.learning: int | None = None

    def type(self) -> object:
        # With this type the coordinator finds or compiles missing libraries in the first engine pod.
        return types_pb2.K8S

    def addresses(self) -> list[str]:
        return [socket.gethostbyname(pod) for pod in self.hosts]

    def clear_slot(self, slot: int) -> None:
        script = f"cat /tmp/gie-{slot}/pid/*/*.pid 2>/dev/null | xargs -r kill -KILL || true; rm -rf /tmp/gie-{slot}"
        shell(FRONTEND_POD, "frontend", script)
        for pod in self.hosts:
            shell(pod, "executor", script)

    def create_interactive_instance(
        self, object_id: int, schema_path: str, params: dict[str, str], with_cypher: bool
    ) -> subprocess.Popen[str]:
        if not FRONTEND_POD:
            raise RuntimeError("This cluster has no interactive engine: add `interactive` to its spec.engines")
        slot = next((slot for slot in SLOTS if slot not in self.slots.values()), None)
        if slot is None:
            raise RuntimeError(f"At most {len(SLOTS)} graphs can be queried at a time")
        self.slots[object_id] = slot
        self.clear_slot(slot)  # An earlier coordinator may have left processes in it.

        folder = f"/tmp/gie-{slot}"
        settings = base64.b64encode("".join(f"{k}={v}\n" for k, v in params.items()).encode()).decode()
        addresses = self.addresses()
        peers = ",".join(f"{address}:{PEER_PORT + slot}" for address in addresses)
        for rank, pod in enumerate(self.hosts):
            arguments = folder, object_id, rank, len(self.hosts), RPC_PORT + slot, peers, settings
            shell(pod, "executor", giectl("start_executor", *arguments))

        executors = ",".join(f"{address}:{RPC_PORT + slot}" for address in addresses)
        gremlin, cypher = GREMLIN_PORT + slot, CYPHER_PORT + slot
        no_cypher = "false" if with_cypher else "true"
        start = giectl(
            "start_frontend",
            folder,
            object_id,
            f"{folder}/schema.json",
            executors,
            gremlin,
            cypher,
            no_cypher,
            settings,
        )
        with open(schema_path, "rb") as schema:
            shell(FRONTEND_POD, "frontend", f"mkdir {folder}; cat >{folder}/schema.json; {start}", schema.read())

        # The coordinator reads the endpoints from the output of the process that it gets back.
        report = f"FRONTEND_GREMLIN_ENDPOINT:{FRONTEND_HOST}:{gremlin}"
        if with_cypher:
            report += f"\nFRONTEND_CYPHER_ENDPOINT:{FRONTEND_HOST}:{cypher}"
        return subprocess.Popen(["echo", report], stdout=subprocess.PIPE, text=True)

    def close_interactive_instance(self, object_id: int) -> None:
        if object_id in self.slots:
            self.clear_slot(self.slots.pop(object_id))

    def clear_learning(self) -> None:
        for pod in self.hosts:
            shell(pod, "graphlearn", "cat /tmp/gle.pid 2>/dev/null | xargs -r kill -KILL || true; rm -f /tmp/gle.pid")

    def create_learning_instance(self, object_id: int, handle: str, config: str, learning_backend: int) -> list[str]:
        if os.environ["HAS_LEARNING"] != "true":
            raise RuntimeError("This cluster has no learning engine: add `learning` to its spec.engines")
        if learning_backend != message_pb2.LearningBackend.GRAPHLEARN or self.learning is not None:
            raise RuntimeError("Only graphlearn is available, for one graph at a time")
        self.learning = object_id
        self.clear_learning()
        endpoints = [f"{address}:{LEARNING_PORT}" for address in self.addresses()]
        served = {**json.loads(base64.b64decode(handle)), "server": ",".join(endpoints)}
        handle = base64.b64encode(json.dumps(served).encode()).decode()
        for rank, pod in enumerate(self.hosts):
            start = shlex.join(["python3", "-m", "gscoordinator.launch_graphlearn", handle, config, str(rank)])
            shell(pod, "graphlearn", f"{start} >/tmp/gle.log 2>&1 & echo $! >/tmp/gle.pid")
        return endpoints

    def close_learning_instance(self, object_id: int, learning_backend: int) -> None:
        if object_id == self.learning:
            self.learning = None
            self.clear_learning()


service.OperatorLauncher = Launcher
coordinator.launch_graphscope()
