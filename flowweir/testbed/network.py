"""One namespace per host, joined by a bridge that has no address and no other port."""

import json
import os
import subprocess
from collections.abc import Sequence
from ipaddress import ip_network
from typing import Any

from flowweir.errors import FlowweirError
from flowweir.testbed import plan

PROGRAMS = ("ip", "ethtool", "unshare", "nsenter")
BRIDGE = "switch"
_NETWORKS = (plan.OFFICE_NET, plan.SERVER_NET, *plan.OUTSIDE_NETS)
_ALLOWED = [ip_network(network) for network in (*_NETWORKS, "127.0.0.0/8")]


class Network:
    """It has no teardown: the namespaces have no names, and go with the last process in them."""

    def __init__(self) -> None:
        self._holders: dict[str, subprocess.Popen[bytes]] = {}

    def build(self) -> None:
        if os.getpid() != 1 or self._links(None):
            raise FlowweirError("the testbed builds its network only in new namespaces; use flowweir testbed")
        self._configure(None, ["link set lo up", f"link add {BRIDGE} type bridge", *_raised(BRIDGE)])
        for number, addresses in enumerate(plan.HOSTS):
            self._add(addresses, f"port{number}")
        self._check_isolation()

    def inside(self, host: str | None, command: Sequence[str]) -> list[str]:
        """The command, as run on a host, or on the switch for None."""
        entry = ["nsenter", f"--net=/proc/{self._holders[host].pid}/ns/net"] if host else []
        return [*entry, *command]

    def _add(self, addresses: Sequence[str], port: str) -> None:
        host = addresses[0]
        holder = subprocess.Popen(
            ["unshare", "--net", "cat"], 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert holder.stdin and holder.stdout
        holder.stdin.write(b"\n")
        if not holder.stdout.readline():  # The echo says that the namespace exists.
            raise FlowweirError("cannot make a network namespace")
        self._holders[host] = holder
        cable = f"link add {port} master {BRIDGE} type veth peer name eth0 netns {holder.pid}"
        self._configure(None, [cable, *_raised(port)])
        routes = {network: f"route add {network} dev eth0" for network in _NETWORKS} | {
            network: f"route add {network} via {gateway} dev eth0 onlink"
            for network, gateway in plan.GATEWAYS.items()
            if gateway != host
        }
        own = [f"address add {address}/32 dev eth0" for address in addresses]
        self._configure(host, ["link set lo up", *_raised("eth0"), *own, *routes.values()])
        # With offloads the sensor would see 64 kB packets that no real wire carries.
        self._run(host, ["ethtool", "-K", "eth0", "tso", "off", "gso", "off", "gro", "off"])

    def _check_isolation(self) -> None:
        ports = {f"port{number}" for number in range(len(self._holders))}
        for host in (None, *self._holders):
            routes = json.loads(self._run(host, ["ip", "-json", "-4", "route", "show", "table", "all"]))
            expected = {"lo", "eth0"} if host else {"lo", BRIDGE, *ports}
            if ways := ways_out(self._links(host) - expected, routes):
                raise FlowweirError(f"{host or 'the switch'} is not isolated: it has {', '.join(ways)}")

    def _links(self, host: str | None) -> set[str]:
        links = json.loads(self._run(host, ["ip", "-json", "link", "show"]))
        return {link["ifname"] for link in links if "UP" in link["flags"]}

    def _configure(self, host: str | None, lines: list[str]) -> None:
        self._run(host, ["ip", "-batch", "-"], "\n".join(lines) + "\n")

    def _run(self, host: str | None, command: list[str], text: str = "") -> str:
        result = subprocess.run(self.inside(host, command), input=text, capture_output=True, text=True)
        if result.returncode:
            raise FlowweirError(f"cannot build the network: {command[0]} said: {result.stderr.strip()}")
        return result.stdout


def ways_out(extra_links: set[str], routes: list[dict[str, Any]]) -> list[str]:
    ways = [f"the link {link}" for link in sorted(extra_links)]
    for route in routes:
        network = ip_network(route["dst"].replace("default", "0.0.0.0/0"))
        if not any(network[0] in allowed and network[-1] in allowed for allowed in _ALLOWED):
            ways.append(f"a route to {network}")
    return ways


def _raised(link: str) -> list[str]:
    """Up, with no IPv6 address of its own making."""
    return [f"link set {link} addrgenmode none", f"link set {link} up"]
