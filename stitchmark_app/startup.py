"""Set a process up: TensorFlow without its chatter, clean ends, and worker processes."""

import gc
import multiprocessing
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Lines of TensorFlow's native log, up to ERROR. A FATAL one says why the process dies.
_CHATTER = re.compile(rb"(WARNING: All log messages before absl::|[IWE]\d{4} \d\d:\d\d:\d+\.\d+ +\d+ ).*\n")
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "TF_NUM_INTRAOP_THREADS",
)


class Terminated(KeyboardInterrupt):
    """The system asks the process to end. Unlike after Ctrl-C, there is no time to finish a file."""


def clean_up_when_terminated() -> None:
    """Python's default is to die on the spot, which leaves partial files and folders behind."""

    def terminate(*_: object) -> None:
        raise Terminated

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:  # `nohup` ignores one.
            signal.signal(number, terminate)


def quieten_tensorflow() -> None:
    """Have TensorFlow start in silence, if and when something imports it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    if _QuietLoader not in sys.meta_path:
        sys.meta_path.insert(0, _QuietLoader)


class _QuietLoader(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "tensorflow" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        # What the import makes lives until the end. Searching it for garbage is wasted time.
        gc.disable()
        try:
            with _chatter_filtered():
                super().exec_module(module)
                module.config.list_physical_devices()
            module.get_logger().setLevel("ERROR")
        finally:
            gc.freeze()
            gc.enable()


@contextmanager
def _chatter_filtered() -> Iterator[None]:
    """Native code writes notices straight to descriptor 2, whatever the log level. All else gets through."""

    def forward() -> None:
        with os.fdopen(reader, "rb", buffering=0) as pipe, os.fdopen(terminal, "wb", buffering=0) as stderr:
            while chunk := pipe.read(2**16):
                stderr.write(_CHATTER.sub(b"", chunk))

    sys.stderr.flush()
    (reader, writer), terminal, original = os.pipe(), os.dup(2), os.dup(2)
    os.dup2(writer, 2)
    os.close(writer)
    (thread := threading.Thread(target=forward, daemon=True)).start()
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
        thread.join(1)  # A process that was started meanwhile holds the pipe open.


def cores() -> int:
    return os.process_cpu_count() or 1


def worker_processes(count: int) -> ProcessPoolExecutor:
    """Processes that share the cores between them, and never outlive this one."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(count, context, _start_worker, (max(1, cores() // count),))


def _start_worker(threads: int) -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    for name in _THREAD_LIMITS:
        os.environ.setdefault(name, str(threads))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    quieten_tensorflow()
    threading.Thread(target=follow_parent, daemon=True).start()
