"""Creates a GraphScopeCluster, waits for it, and connects the stock client."""

from __future__ import annotations

import atexit
import json
import os
import secrets
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import graphscope
from kubernetes import client, config

from oarlock import _spec

GROUP, VERSION, PLURAL = "oarlock.dev", "v1alpha1", "graphscopeclusters"
OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
REQUEST_TIMEOUT = 35


class ClusterError(RuntimeError):
    """The cluster was refused, or did not become ready."""


def session(
    *,
    name: str | None = None,
    spec: Mapping[str, Any] | None = None,
    k8s_namespace: str | None = None,
    k8s_client_config: str | Mapping[str, Any] | None = None,
    timeout_seconds: int = 600,
    **arguments: object,
) -> graphscope.Session:
    """Returns a stock session on a new cluster, which is deleted when the session closes or Python exits.

    `arguments` are the `k8s_*`, `num_workers`, `enabled_engines` and `vineyard_*` arguments of `graphscope.session`.
    `spec` sets any field of the GraphScopeCluster, such as `{"queue": "research"}`.
    """
    api, is_inside = _connect(k8s_client_config)
    # As upstream does. Inside the cluster there is no need to open a port on every node.
    if not is_inside and arguments.get("k8s_service_type") is None:
        arguments["k8s_service_type"] = "NodePort"
    wanted = _spec.build(arguments, spec or {})
    cluster = _Cluster(api, k8s_namespace or _namespace(is_inside), name or f"gs-{secrets.token_hex(4)}")
    cluster.create(wanted)
    atexit.register(cluster.delete)
    try:
        address = cluster.wait_for_address(is_inside, timeout_seconds)
        stock = graphscope.session(addr=address, timeout_seconds=timeout_seconds)
    except BaseException:
        cluster.delete()
        raise

    close_stock = stock.close

    def close() -> None:
        try:
            close_stock()
        finally:
            cluster.delete()

    stock.close = close
    return stock


def _connect(client_config: str | Mapping[str, Any] | None) -> tuple[client.ApiClient, bool]:
    is_inside = "KUBERNETES_SERVICE_HOST" in os.environ
    if is_inside and not client_config:
        config.load_incluster_config()
        return client.ApiClient(), True
    options = {"config_file": client_config} if isinstance(client_config, str) else client_config or {}
    return config.new_client_from_config(**options), is_inside


def _namespace(is_inside: bool) -> str:
    return OWN_NAMESPACE.read_text().strip() if is_inside and OWN_NAMESPACE.exists() else "default"


class _Cluster:
    def __init__(self, api: client.ApiClient, namespace: str, name: str) -> None:
        self.api, self.namespace, self.name = api, namespace, name
        self.objects = client.CustomObjectsApi(api)
        self.place = GROUP, VERSION, namespace, PLURAL
        self.uid: str | None = None

    def create(self, spec: Mapping[str, Any]) -> None:
        body = {"apiVersion": f"{GROUP}/{VERSION}", "kind": "GraphScopeCluster", "metadata": {"name": self.name}}
        try:
            created = self.objects.create_namespaced_custom_object(
                *self.place, {**body, "spec": spec}, field_validation="Strict", _request_timeout=REQUEST_TIMEOUT
            )
        except client.ApiException as error:
            why = "is Oarlock installed?" if error.status == 404 else json.loads(error.body)["message"]
            raise ClusterError(f"cannot create GraphScopeCluster {self.namespace}/{self.name}: {why}") from None
        self.uid = created["metadata"]["uid"]

    def delete(self) -> None:
        if self.uid is None:
            return
        only_ours = {"preconditions": {"uid": self.uid}}
        try:
            self.objects.delete_namespaced_custom_object(
                *self.place, self.name, body=only_ours, _request_timeout=REQUEST_TIMEOUT
            )
        except client.ApiException as error:
            if error.status not in (404, 409):
                raise
        self.uid = None

    def wait_for_address(self, is_inside: bool, timeout: int) -> str:
        deadline, shown = time.monotonic() + timeout, ""
        while True:
            cluster = self.objects.get_namespaced_custom_object(
                *self.place, self.name, _request_timeout=REQUEST_TIMEOUT
            )
            status = cluster.get("status", {})
            ready: dict[str, str] = next((it for it in status.get("conditions", []) if it["type"] == "Ready"), {})
            why = f"{ready['reason']}: {ready['message']}" if ready else "no operator has seen it yet"
            if ready.get("status") == "True":
                address: str | None = status["address"] if is_inside else self.outside_address(cluster)
                if address:
                    return address
                why = "its Service has no address outside the cluster: use k8s_service_type NodePort or LoadBalancer"
            if why != shown:
                print(f"GraphScopeCluster {self.name}: {why}", file=sys.stderr)
                shown = why
            if ready.get("reason") == "InvalidSpec" or time.monotonic() > deadline:
                raise ClusterError(f"GraphScopeCluster {self.namespace}/{self.name} is not ready: {why}")
            time.sleep(1)

    def outside_address(self, cluster: Mapping[str, Any]) -> str | None:
        status = cluster["status"]
        if cluster["spec"].get("serviceType") != "NodePort":
            address: str | None = status.get("externalAddress")
            return address
        selector = f"oarlock.dev/graphscope={self.name},app.kubernetes.io/component=coordinator"
        pods = client.CoreV1Api(self.api).list_namespaced_pod(self.namespace, label_selector=selector).items
        return f"{pods[0].status.host_ip}:{status['nodePort']}" if pods else None
