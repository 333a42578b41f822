"""Makes a desk's processes: by a fork of the supervisor where it can, and else as new programs.

Importing the compiler and torch, and loading the kernels, takes each new program seconds. A fork
has all that the supervisor has loaded, and shares its memory.
"""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from ..process import STOP_SIGNALS
from . import child_main

# macOS's own libraries do not survive a fork.
CAN_FORK = sys.platform == "linux"


def spawn(stdin: int, output: int, shared: Collection[int], *, fork: bool) -> int:
    """Start child_main with these pipes and shared descriptors, and return its process id.

    A fork is safe only while this process has no other thread at work.
    """
    # Held back until the child has dropped the supervisor's handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    gc.freeze()
    if (pid := os.fork()) == 0:
        _become_child(stdin, output, shared, fork)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    # The child does this too, since either process may run first.
    with suppress(OSError):
        os.setpgid(pid, pid)
    return pid


def _become_child(stdin: int, output: int, shared: Collection[int], fork: bool) -> NoReturn:
    try:
        # Ctrl-C thus reaches the supervisor alone, which stops the others in order.
        os.setpgid(0, 0)
        for source, target in ((stdin, 0), (output, 1), (output, 2)):
            os.dup2(source, target)
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if descriptor in shared:
                    os.set_inheritable(descriptor, True)
                elif descriptor > 2:
                    os.close(descriptor)
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        if not fork:
            os.execv(sys.executable, [sys.executable, "-P", "-m", child_main.__name__])
        _forget_supervisor()
        child_main.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _forget_supervisor() -> None:
    sys.stdout, sys.stderr = (os.fdopen(n, "w", 1, errors="backslashreplace") for n in (1, 2))
    # Else agents that draw from these would all draw the same numbers.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
