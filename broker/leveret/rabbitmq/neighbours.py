"""The networks on which a container's host and neighbours are."""

import array
import fcntl
import ipaddress
import platform
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import psutil

from leveret.server.setting_types import Network

_SIOCETHTOOL, _ETHTOOL_GDRVINFO, _DRVINFO_SIZE = 0x8946, 3, 196
# Only the machine's first network namespace has this file.
_SIGN_OF_THE_MACHINE = Path("/proc/sys/net/core/netdev_max_backlog")
_HOSTS = Path("/etc/hosts")
_DOCKER_DESKTOP_HOST = ipaddress.ip_network("192.168.65.1")


def neighbourhood() -> list[Network]:
    """Empty with host networking, and for an interface that is straight on a LAN (macvlan)."""
    drivers = {name: _driver_of(name) for _, name in socket.if_nameindex()}
    # A host that is a container itself is given away by its engine's bridge, or by its name.
    if _SIGN_OF_THE_MACHINE.exists() or "bridge" in drivers.values() or not _has_own_name():
        return []
    networks: list[Network] = []
    for name, driver in drivers.items():
        for address in _addresses_of(name):
            if driver in ("veth", "netkit"):
                networks.append(address.network)
            elif driver == "tun":
                # Rootless engines forward from this very address, and may copy the LAN's subnet.
                networks.append(ipaddress.ip_network(address.ip))
    if networks and platform.release().endswith("linuxkit"):
        networks.append(_DOCKER_DESKTOP_HOST)
    return networks


def _has_own_name() -> bool:
    """An engine that gives a container an address lists it in /etc/hosts."""
    text = _HOSTS.read_text(errors="replace") if _HOSTS.exists() else ""
    entries = (line.partition("#")[0].split() for line in text.split("\n"))
    addresses = [entry[0] for entry in entries if socket.gethostname() in entry[1:]]
    return any(not address.startswith(("127.", "::1")) for address in addresses)


def _driver_of(interface: str) -> str:
    answer = array.array("B", struct.pack("I", _ETHTOOL_GDRVINFO).ljust(_DRVINFO_SIZE, b"\0"))
    request = struct.pack("16sP16x", interface.encode(), answer.buffer_info()[0])
    try:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCETHTOOL, request)
    except OSError:
        return ""
    return answer.tobytes()[4:].partition(b"\0")[0].decode()


def _addresses_of(interface: str) -> Iterator[ipaddress.IPv4Interface | ipaddress.IPv6Interface]:
    for each in psutil.net_if_addrs().get(interface, ()):
        if each.family in (socket.AF_INET, socket.AF_INET6) and "%" not in each.address:
            bits = int(ipaddress.ip_address(each.netmask or 0)).bit_count()
            if bits:
                yield ipaddress.ip_interface(f"{each.address}/{bits}")
