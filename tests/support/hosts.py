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


class Host:
    def __init__(self, cleanup, bridge, number, family):
        # The namespace lasts until this process's input ends.
        holding = tool.start("unshare", "-n", "sh", "-c", "echo; read -r _", stdin=subprocess.PIPE)
        holder = cleanup.enter_context(holding)
        holder.stdout.readline()
        self.prefix = ("nsenter", f"--net=/proc/{holder.pid}/ns/net")
        if family == 4:
            self.address, suffix = f"192.0.2.{number}", "/24"
            self.name = self.address
        else:
            self.address, suffix = f"2001:db8::{number}", "/64 nodad"
            self.name = f"[{self.address}]"

        self.cable = cable = f"{bridge}-{number}"
        plug = f"link add {cable} type veth peer name wire netns {holder.pid}"
        _ip([plug, f"link set {cable} master {bridge} up"])
        address = f"address add {self.address}{suffix} dev wire"
        _ip([address, "link set lo up", "link set wire up"], self.prefix)

    def unplug(self):
        _ip([f"link set {self.cable} nomaster"])

    def set_wire(self, state):
        """With "down", the host has no route to the others."""
        _ip([f"link set wire {state}"], self.prefix)

    def firewall(self, *rules, hook="input", kind="filter"):
        """Adds nftables rules for what arrives on the wire."""
        body = "".join(f"iifname wire {rule}\n" for rule in rules)
        chain = f"chain {hook} {{\ntype {kind} hook {hook} priority 0;\n{body}}}"
        _run(*self.prefix, "nft", "-f", "-", input=f"table inet test {{\n{chain}\n}}\n")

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
    bridge = f"lan{next(_serials)}"
    _ip([f"link add {bridge} type bridge mcast_snooping 0", f"link set {bridge} up"])
    with contextlib.ExitStack() as cleanup:
        yield [Host(cleanup, bridge, number, family) for number in range(1, count + 1)]


def place(job, homes, **options):
    """Starts rank i on `homes[i]`."""
    return [job.start(number, home.prefix, **options) for number, home in enumerate(homes)]


def _isolation():
    """The command that gives a program a network namespace in which it is root."""
    for name in ("unshare", "nsenter", "ip", "nft"):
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
