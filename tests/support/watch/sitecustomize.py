"""On PYTHONPATH, this bars a Python process from every address but loopback, and notes attempts in $STRAYS."""

import os
import socket
import sys

_ADDRESS_IN = {
    "socket.connect": lambda arguments: arguments[1],
    "socket.sendto": lambda arguments: arguments[1],
    "socket.getaddrinfo": lambda arguments: arguments,
    "socket.gethostbyname": lambda arguments: arguments,
}
_HOME = {"None", "", "localhost", "::1", "::", "0.0.0.0", socket.gethostname()}


def _watch(event, arguments):
    if event in _ADDRESS_IN and isinstance(address := _ADDRESS_IN[event](arguments), tuple):
        host = address[0].decode() if isinstance(address[0], bytes) else str(address[0])
        if host not in _HOME and not host.startswith(("127.", "::ffff:127.")):
            with open(os.environ["STRAYS"], "a") as strays:
                strays.write(f"{sys.argv[0]}: {event} {host}\n")
            raise PermissionError(f"a test may not reach {host}")


sys.addaudithook(_watch)
