"""Network namespaces on a bridge, so that a node can be cut off from the database."""

import os
import subprocess


def _run(command, text=None):
    subprocess.run(command.split(), input=text, text=True, check=True)


class Network:
    def __init__(self):
        self._bridge = f"lv{os.getpid()}"
        self._prefix = f"10.213.{os.getpid() % 256}"
        self.host, self.subnet = f"{self._prefix}.1", f"{self._prefix}.0/24"
        self._namespaces = {}
        _run(f"ip link add {self._bridge} up type bridge")
        _run(f"ip address add {self.host}/24 dev {self._bridge}")

    def add_host(self):
        """Its address, and how to run a command on it."""
        number = len(self._namespaces) + 2
        name, address = f"{self._bridge}n{number}", f"{self._prefix}.{number}"
        _run(f"ip netns add {name}")
        self._namespaces[address] = name
        _run(f"ip link add {name} up master {self._bridge} type veth peer name eth0 netns {name}")
        _run(f"ip -n {name} address add {address}/24 dev eth0")
        for device in ("lo", "eth0"):
            _run(f"ip -n {name} link set {device} up")
        return address, ["nsenter", f"--net=/run/netns/{name}"]

    def cut(self, address, ports):
        """Silently drops all traffic between that host and those ports."""
        ports = "{" + ",".join(map(str, ports)) + "}"
        rules = f"""table ip partition {{
            chain sent {{ type filter hook output priority 0; tcp dport {ports} drop; }}
            chain received {{ type filter hook input priority 0; tcp sport {ports} drop; }}
        }}"""
        _run(f"ip netns exec {self._namespaces[address]} nft -f -", rules)

    def heal(self, address):
        _run(f"ip netns exec {self._namespaces[address]} nft delete table ip partition")

    def remove(self):
        for name in self._namespaces.values():
            _run(f"ip netns delete {name}")
        _run(f"ip link delete {self._bridge}")
