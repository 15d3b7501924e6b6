"""Judges a traced case's use of the network. Suites run in parallel with no sandbox, so it has only its own ports."""

import ipaddress
import re
from collections.abc import Sequence

from fuzzgen.triage.refusal import Refusal, RefusalReason
from fuzzgen.triage.strace import Syscall, unhex

_CALLS = ("socket", "connect", "bind", "sendto", "sendmsg", "sendmmsg")
_INTERNET = re.compile(r"AF_INET")
_OTHER_NETWORK = re.compile(r"AF_(PACKET|VSOCK|BLUETOOTH)|sun_path=@|^AF_INET6?, SOCK_RAW")
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\),[^"]*"([^"]*)"')
_USE_THE_PORT = "give it 127.0.0.1 and {{fuzzgen:port}}, and a program that cannot be told its address cannot be tested"


def forbid_network(calls: Sequence[Syscall], ports: Sequence[int]) -> None:
    for call in (call for call in calls if call.name in _CALLS):
        if _OTHER_NETWORK.search(call.arguments) or (not ports and _INTERNET.search(call.arguments)):
            raise Refusal(RefusalReason.ESCAPES, "it tries to use the network", "the network")
        for port, host in _ADDRESS.findall(call.arguments):
            _check_address(call.name, unhex(host), int(port), ports)


def _check_address(call: str, host: str, port: int, ports: Sequence[int]) -> None:
    address = ipaddress.ip_address(host)
    is_loopback = (getattr(address, "ipv4_mapped", None) or address).is_loopback
    if call != "bind":
        if not is_loopback or port not in ports:
            detail = f"it tries to use the network: port {port} of {host} is not the case's own"
            raise Refusal(RefusalReason.ESCAPES, detail, "the network")
    elif not is_loopback:
        detail = f"it binds {host}, which is not loopback: {_USE_THE_PORT}"
        raise Refusal(RefusalReason.ESCAPES, detail, "an address other than loopback")
    elif port and port not in ports:
        raise Refusal(RefusalReason.ESCAPES, f"it binds the fixed port {port}: {_USE_THE_PORT}", "a fixed port")
