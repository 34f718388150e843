"""Stopping the command the moment that it is asked to.

Python's own handlers wait until the main thread is back from compiling or from another process, and a
KeyboardInterrupt that lands in an import or a finaliser is lost. A thread that listens for signals has neither fault.
"""

import os
import signal
import socket
import threading
from contextlib import suppress

from ppl_models.files import discard_partial_files

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def stop_at_once() -> None:
    """From now on a signal ends the process, unless it is one that is ignored, as under nohup."""
    listener, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, lambda *_: None)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _stop_listening(heeded))
    threading.Thread(target=_listen, args=(listener,), daemon=True).start()


def _stop_listening(numbers: list[int]) -> None:
    """A worker that a user's model forks must die of its own signals, and not pass them on to the command."""
    signal.set_wakeup_fd(-1)
    for number in numbers:
        signal.signal(number, signal.SIG_DFL)


def _listen(listener: socket.socket) -> None:
    while (number := listener.recv(1)[0]) not in _STOPS:
        pass
    discard_partial_files()
    with suppress(OSError):
        os.write(2, b"\nppl-models: interrupted\n")
    os._exit(128 + number)
