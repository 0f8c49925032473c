"""Put off signals to stop, so that a running episode can finish and be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def deferred_signals(*names: str) -> Iterator[list[int]]:
    """Yield a list that collects the named signals as they arrive, such as "SIGTERM".

    A second Ctrl-C (SIGINT) raises `KeyboardInterrupt` at once. A signal is left alone if the
    program handles it or ignores it, as under nohup, or if this is not the main thread.
    """
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for stop in (each for each in signal.Signals if each.name in names):
                usual = signal.default_int_handler if stop == signal.SIGINT else signal.SIG_DFL
                if signal.getsignal(stop) is usual:
                    signal.signal(stop, note)
                    restore.callback(signal.signal, stop, usual)
        yield received
