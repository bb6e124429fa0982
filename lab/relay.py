#!/usr/bin/env python3
"""Relays a free loopback port to an address inside a network namespace."""

import argparse
import ctypes
import os
import socket
import threading
from contextlib import suppress
from pathlib import Path

CLONE_NEWNET = 0x40000000


def enter(namespace: Path) -> None:
    """Sockets that are open stay where they are, and threads started later inherit the namespace."""
    with namespace.open() as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(namespace))


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def relay(client: socket.socket, target: tuple[str, int]) -> None:
    with client, suppress(OSError), socket.create_connection(target) as server:
        upstream = threading.Thread(target=copy, args=(client, server), daemon=True)
        upstream.start()
        copy(server, client)
        upstream.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("namespace", type=Path)
    parser.add_argument("target", help="IP:PORT, or an IP alone for the same port as outside")
    parser.add_argument("--port-file", type=Path, help="gets the port, in place of standard output")
    args = parser.parse_args()

    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    port = listener.getsockname()[1]
    enter(args.namespace)
    if args.port_file:
        args.port_file.write_text(f"{port}\n")
    else:
        print(port, flush=True)
    host, _, target_port = args.target.partition(":")
    while True:
        client, _ = listener.accept()
        threading.Thread(target=relay, args=(client, (host, int(target_port or port))), daemon=True).start()


if __name__ == "__main__":
    main()
