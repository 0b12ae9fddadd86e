"""Health checks, and the state of the broker."""

import contextlib
import os
import signal
import socket
import struct
import time
from typing import Any

lazy import psutil

from leveret.addresses import reachable
from leveret.client.api import ApiError
from leveret.client.errors import ClientError
from leveret.rabbitmq.ctl.session import UNAVAILABLE, Session
from leveret.rabbitmq.errors import CommandError

_POLL_SECONDS = 0.1


def _check(session: Session, success: str, *check: str) -> None:
    session.api.get("health", "checks", *check)
    session.result([success], {"result": "ok"})


def ping(session: Session) -> None:
    """As in RabbitMQ, a broker that is still starting answers."""
    with contextlib.suppress(ApiError):
        session.api.get("version")
    session.result(["Ping succeeded"], {"result": "ok"})


def check_running(session: Session) -> None:
    _check(session, "Leveret is fully booted and running", "is-in-service")


def node_health_check(session: Session) -> None:
    _check(session, "Health check passed", "is-in-service")


def check_alarms(session: Session) -> None:
    _check(session, "Leveret reported no alarms", "alarms")


def check_local_alarms(session: Session) -> None:
    _check(session, "Leveret reported no local alarms", "local-alarms")


def check_virtual_hosts(session: Session) -> None:
    _check(session, "Leveret reported all vhosts as running", "virtual-hosts")


def check_port_listener(session: Session, port: str) -> None:
    _check(session, f"A listener for port {port} is running", "port-listener", port)


def check_protocol_listener(session: Session, protocol: str) -> None:
    _check(session, f"A listener for {protocol} is running", "protocol-listener", protocol)


def check_port_connectivity(session: Session) -> None:
    # Where IPv6 is switched off, :: can be listened on but not reached.
    addresses: dict[int, str] = {}
    for listener in session.api.get("overview")["listeners"]:
        addresses.setdefault(listener["port"], listener["ip_address"])
    for port, address in addresses.items():
        try:
            socket.create_connection((reachable(address), port), session.api.timeout).close()
        except OSError as error:
            raise CommandError(f"cannot connect to port {port}: {error}", UNAVAILABLE) from None
    ports = ", ".join(map(str, sorted(addresses)))
    session.result([f"Successfully connected to ports {ports}"], {"result": "ok"})


def await_startup(session: Session) -> None:
    deadline = time.monotonic() + session.api.timeout
    while True:
        try:
            session.api.get("health", "checks", "is-in-service")
            return
        except ClientError:
            if time.monotonic() > deadline:
                raise
        time.sleep(_POLL_SECONDS)


def wait(session: Session, pid_file: str = "") -> None:
    """There is one broker to wait for, so no file is needed to tell which."""
    await_startup(session)


def shutdown(session: Session) -> None:
    # The kernel's word for it: the broker's own number may mean another process here.
    with session.api.endpoint.connect(session.api.timeout) as connection:
        (pid,) = struct.unpack("i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
    if not pid:
        raise CommandError("the broker is in another container. Stop it there", UNAVAILABLE)
    session.say("Shutting down Leveret ...")
    os.kill(pid, signal.SIGTERM)
    with contextlib.suppress(psutil.NoSuchProcess):
        broker = psutil.Process(pid)
        while broker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)


def stop(session: Session, pid_file: str = "") -> None:
    shutdown(session)


def listeners(session: Session) -> None:
    found = session.api.get("overview")["listeners"]
    session.result(map(_describe, found), {"result": "ok", "listeners": found})


def _describe(listener: dict[str, Any]) -> str:
    return "Interface: {ip_address}, port: {port}, protocol: {protocol}".format_map(listener)


def status(session: Session) -> None:
    session.api.get("health", "checks", "is-in-service")
    overview = session.api.get("overview")
    node = session.api.get("nodes", overview["node"])
    alarms = [name for name in ("mem_alarm", "disk_free_alarm") if node[name]]
    session.say(f"Status of node {overview['node']} ...")
    lines = [
        f"OS PID: {node['os_pid']}",
        f"Uptime (seconds): {node['uptime'] // 1000}",
        f"Product name: {overview['product_name']}",
        f"Product version: {overview['product_version']}",
        f"RabbitMQ version: {overview['rabbitmq_version']}",
        f"Node name: {overview['node']}",
        f"Node data directory: {node['db_dir']}",
        f"Alarms: {', '.join(alarms) or '(none)'}",
        f"Total memory used: {node['mem_used'] / 1e9:.4f} gb",
        f"Free disk space: {node['disk_free'] / 1e9:.4f} gb",
        f"Connection count: {overview['object_totals']['connections']}",
        f"Queue count: {overview['object_totals']['queues']}",
        *map(_describe, overview["listeners"]),
    ]
    session.result(lines, overview | node | {"alarms": alarms})


def cluster_status(session: Session) -> None:
    running = [node["name"] for node in session.api.get("nodes") if node["running"]]
    name = session.api.get("cluster-name")["name"]
    lines = [f"Cluster name: {name}", "", "Running Nodes", "", *running]
    session.result(lines, {"cluster_name": name, "running_nodes": running})
