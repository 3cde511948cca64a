"""Hosts for a test: network namespaces on a bridge, with no way to any other network.

The test itself moves into a new namespace, which holds the bridge. No namespace has a name, so none
can clash with another test's, and each is gone with its last process however the test ends.
"""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import unittest

from support import tool

_INSIDE = "TEST_OWNS_NETWORK"
_serials = itertools.count()


def _run(*command, input=None):
    result = tool.run(*command, input=input)
    if result.returncode != 0:
        raise OSError(f"{' '.join(result.args)}: {result.stderr.strip()}")
    return result.stdout


def _ip(commands, prefix=()):
    _run(*prefix, "ip", "-batch", "-", input="\n".join(commands) + "\n")


def _chain(hook, kind, rules):
    body = "".join(f"{rule}\n" for rule in rules)
    chain = f"chain {hook} {{\ntype {kind} hook {hook} priority 0;\n{body}}}"
    return f"table inet test {{\n{chain}\n}}\n"


def _make_bridge():
    bridge = f"lan{next(_serials)}"
    _ip([f"link add {bridge} type bridge mcast_snooping 0", f"link set {bridge} up"])
    return bridge


class Namespace:
    def __init__(self, cleanup):
        # The namespace lasts until this process's input ends.
        holding = tool.start("unshare", "-n", "sh", "-c", "echo; read -r _", stdin=subprocess.PIPE)
        holder = cleanup.enter_context(holding)
        holder.stdout.readline()
        self.pid = holder.pid
        self.prefix = ("nsenter", f"--net=/proc/{holder.pid}/ns/net")
        self.ip("link set lo up")

    def ip(self, *commands):
        _ip(commands, self.prefix)


class Host(Namespace):
    def __init__(self, cleanup, bridge, number, family):
        super().__init__(cleanup)
        self._cleanup = cleanup
        self.number = number
        if family == 4:
            self.address, suffix = f"192.0.2.{number}", "/24"
            self.name = self.address
        else:
            self.address, suffix = f"2001:db8::{number}", "/64 nodad"
            self.name = f"[{self.address}]"
        self.cable = self.plug(bridge, "wire", self.address + suffix)

    def plug(self, bridge, wire, address):
        cable = f"{bridge}-{self.number}"
        plug = f"link add {cable} type veth peer name {wire} netns {self.pid}"
        _ip([plug, f"link set {cable} master {bridge} up"])
        self.ip(f"address add {address} dev {wire}", f"link set {wire} up")
        return cable

    def unplug(self):
        _ip([f"link set {self.cable} nomaster"])

    def set_wire(self, state):
        """With "down", the host has no route to the others."""
        self.ip(f"link set wire {state}")

    def slow_down(self, rate, wire="wire"):
        """Limits what it sends, to a rate such as "100mbit"."""
        _run(
            *self.prefix,
            *f"tc qdisc add dev {wire} root tbf rate {rate} burst 128k limit 512k".split(),
        )

    def received(self, wire="wire"):
        """Bytes so far."""
        (link,) = json.loads(_run(*self.prefix, "ip", "-j", "-s", "link", "show", wire))
        return link["stats64"]["rx"]["bytes"]

    def container(self, published=None):
        """A namespace behind this host's NAT, with the address that every such one has. A port that
        is `published` leads to the same port in it."""
        inner = Namespace(self._cleanup)
        plug = f"link add dock type veth peer name wire netns {inner.pid}"
        self.ip(plug, "address add 172.17.0.1/16 dev dock", "link set dock up")
        inner.ip("address add 172.17.0.2/16 dev wire", "link set wire up")
        inner.ip("route add default via 172.17.0.1")
        _run(*self.prefix, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        self._add_chain("postrouting", "nat", ["oifname wire masquerade"])
        if published:
            forward = f"meta l4proto {{ tcp, udp }} th dport {published} dnat ip to 172.17.0.2"
            self.firewall(forward, hook="prerouting", kind="nat")
        return inner

    def _add_chain(self, hook, kind, rules):
        _run(*self.prefix, "nft", "-f", "-", input=_chain(hook, kind, rules))

    def firewall(self, *rules, hook="input", kind="filter", wire="wire"):
        """Adds nftables rules for what arrives on a wire."""
        self._add_chain(hook, kind, [f"iifname {wire} {rule}" for rule in rules])

    def counted(self):
        """How many packets the rules with a `counter` have matched."""
        items = json.loads(_run(*self.prefix, "nft", "-j", "list", "ruleset"))["nftables"]
        steps = [step for item in items if "rule" in item for step in item["rule"]["expr"]]
        return sum(step["counter"]["packets"] for step in steps if "counter" in step)


@contextlib.contextmanager
def network(count, family=4):
    """Yields `count` hosts that have only addresses of IPv4 or of IPv6."""
    if os.environ.get(_INSIDE) != str(os.getpid()):
        raise RuntimeError("run this file as a program, so that it gets a network of its own")
    bridge = _make_bridge()
    with contextlib.ExitStack() as cleanup:
        yield [Host(cleanup, bridge, number, family) for number in range(1, count + 1)]


def add_network(lan, wire="spare", subnet="198.51.100"):
    """Joins the hosts a second time, by wires of that name."""
    bridge = _make_bridge()
    for host in lan:
        host.plug(bridge, wire, f"{subnet}.{host.number}/24")


def _change_firewalls(scripts):
    """Runs each host's script at one moment, however slowly a busy machine starts programs."""
    gated = ("sh", "-c", "echo; exec nft -f -")
    with contextlib.ExitStack() as cleanup:
        runs = [
            cleanup.enter_context(tool.start(*host.prefix, *gated, stdin=subprocess.PIPE))
            for host in scripts
        ]
        for run, script in zip(runs, scripts.values()):
            run.stdout.readline()
            run.stdin.write(script)
        for run in runs:
            run.stdin.close()
        for run in runs:
            if run.wait(tool.DEADLINE) != 0:
                raise OSError(f"nft: {run.stderr.read().strip()}")


def close_firewalls(deaf_to, verdict="drop"):
    """At one moment, each host stops hearing those that it maps to."""

    def script(speakers):
        sources = ", ".join(speaker.address for speaker in speakers)
        return _chain("input", "filter", [f"iifname wire ip saddr {{ {sources} }} {verdict}"])

    _change_firewalls({host: script(speakers) for host, speakers in deaf_to.items()})


def open_firewalls(lan):
    _change_firewalls(dict.fromkeys(lan, "flush ruleset\n"))


def keep_apart(one, other, verdict="drop"):
    one.firewall(f"ip saddr {other.address} counter {verdict}")
    other.firewall(f"ip saddr {one.address} counter {verdict}")


def place(job, homes, **options):
    """Starts rank i on `homes[i]`."""
    return [job.start(number, home.prefix, **options) for number, home in enumerate(homes)]


def _isolation():
    """The command that gives a program a network namespace in which it is root."""
    for name in ("unshare", "nsenter", "ip", "tc", "nft"):
        if not shutil.which(name):
            raise OSError(f"{name} is not installed")
    probe = "ip link add lan type bridge && ip link add type veth && nft add table inet test"
    unshare = ["unshare", "-n" if os.geteuid() == 0 else "-Urn"]
    _run(*unshare, "sh", "-c", probe)
    return unshare


def main():
    """Takes the place of unittest.main."""
    if os.environ.get(_INSIDE) == str(os.getpid()):
        unittest.main()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    try:
        unshare = _isolation()
    except OSError as error:
        print(f"cannot make network namespaces: {error}")
        sys.exit(1 if os.environ.get("CI") else 77)
    os.environ[_INSIDE] = str(os.getpid())
    os.execvp(unshare[0], [*unshare, sys.executable, "-B", *sys.argv])
