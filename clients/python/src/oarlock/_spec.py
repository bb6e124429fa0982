"""From the arguments of `graphscope.session` to the spec of a GraphScopeCluster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

FIELDS = {
    "num_workers": "workers",
    "k8s_service_type": "serviceType",
    "k8s_image_tag": "version",
    "k8s_image_pull_policy": "imagePullPolicy",
    "k8s_vineyard_image": "vineyard.image",
    "k8s_coordinator_pod_node_selector": "coordinator.nodeSelector",
    "k8s_engine_pod_node_selector": "engine.nodeSelector",
    "vineyard_shared_mem": "vineyard.size",
}
AMOUNTS = {
    f"k8s_{part}_{suffix}": (part, resource)
    for part in ("coordinator", "engine", "vineyard", "etcd")
    for suffix, resource in (("cpu", "cpu"), ("mem", "memory"))
}
ENGINES = {
    "gae": "analytical",
    "analytical": "analytical",
    "gie": "interactive",
    "interactive": "interactive",
    "gle": "learning",
    "graphlearn": "learning",
    "learning": "learning",
}
OTHERS = {"enabled_engines", "k8s_image_pull_secrets", "k8s_image_registry", "k8s_image_repository", "k8s_volumes"}


def build(arguments: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`extra` is merged on top. An argument that is None counts as left out."""
    given = {name: value for name, value in arguments.items() if value is not None}
    unknown = sorted(set(given) - {*FIELDS, *AMOUNTS, *OTHERS})
    if unknown:
        raise TypeError(f"a GraphScopeCluster has no field for {', '.join(unknown)}: leave that out")

    spec: dict[str, Any] = {"engines": _engines(given.get("enabled_engines", "gae,gie,gle"))}
    for name, value in given.items():
        if name.endswith("_node_selector") and not _is_text_map(value):
            raise TypeError(f'{name} is {value!r}: write a dict of strings, such as {{"graphscope": "1"}}')
        if name in FIELDS:
            _put(spec, FIELDS[name], value)
        elif name in AMOUNTS:
            part, resource = AMOUNTS[name]
            _put(spec, f"{part}.resources.requests.{resource}", str(value))
            _put(spec, f"{part}.resources.limits.{resource}", str(value))
    if "k8s_image_pull_secrets" in given:
        spec["imagePullSecrets"] = [{"name": name} for name in _names(given["k8s_image_pull_secrets"])]
    if "k8s_image_registry" in given:
        parts = given["k8s_image_registry"], given.get("k8s_image_repository", "graphscope")
        spec["repository"] = "/".join(part for part in parts if part)
    elif given.get("k8s_image_repository", "graphscope") != "graphscope":
        raise TypeError("k8s_image_repository needs k8s_image_registry: give both")
    for name, volume in given.get("k8s_volumes", {}).items():
        mounts = volume["mounts"] if isinstance(volume["mounts"], list) else [volume["mounts"]]
        spec.setdefault("volumes", []).append({"name": name, volume["type"]: volume["field"]})
        spec.setdefault("volumeMounts", []).extend({**mount, "name": name} for mount in mounts)
    return _merged(spec, extra)


def _is_text_map(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(text, str) for pair in value.items() for text in pair)


def _names(value: str | list[str]) -> list[str]:
    return [name.strip() for name in (value.split(",") if isinstance(value, str) else value) if name.strip()]


def _engines(enabled: str | list[str]) -> list[str]:
    unknown = [name for name in _names(enabled) if name not in ENGINES]
    if unknown:
        raise ValueError(f"enabled_engines has {', '.join(unknown)}: choose from gae, gie and gle")
    return sorted({ENGINES[name] for name in _names(enabled)})


def _put(spec: dict[str, Any], path: str, value: object) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        spec = spec.setdefault(parent, {})
    spec[last] = value


def _merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in top.items():
        are_maps = isinstance(value, Mapping) and isinstance(merged.get(name), Mapping)
        merged[name] = _merged(merged[name], value) if are_maps else value
    return merged
