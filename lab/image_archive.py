#!/usr/bin/env python3
"""Writes an image that `ctr images import` reads to standard output, from layers that are tar files."""

import argparse
import hashlib
import io
import json
import platform
import sys
import tarfile
from pathlib import Path

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def digest(layer: Path) -> str:
    with layer.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def add_json(archive: tarfile.TarFile, name: str, value: object) -> None:
    data = json.dumps(value).encode()
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layer", type=Path, action="append", required=True)
    parser.add_argument("--env", action="append", default=["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"])
    parser.add_argument("--user", default="")
    parser.add_argument("--workdir", default="/")
    parser.add_argument("name")
    parser.add_argument("entrypoint", nargs="*")
    args = parser.parse_args()

    layers = {digest(layer): layer for layer in args.layer}
    config = {
        "architecture": ARCHITECTURES[platform.machine()],
        "os": "linux",
        "config": {"Env": args.env, "Entrypoint": args.entrypoint, "User": args.user, "WorkingDir": args.workdir},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{name}" for name in layers]},
    }
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=1 << 16) as archive:
        add_json(archive, "config.json", config)
        add_json(archive, "manifest.json", [{"Config": "config.json", "RepoTags": [args.name], "Layers": list(layers)}])
        for name, layer in layers.items():
            archive.add(layer, name)


if __name__ == "__main__":
    main()
