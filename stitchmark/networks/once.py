"""Build a network once, however many threads ask for it."""

import functools
import threading
from collections.abc import Callable

import tensorflow as tf

_BUILDING = threading.RLock()


def once[**P, T](build: Callable[P, T]) -> Callable[P, T]:
    """Like `functools.cache`, but safe when the first calls race, or come from inside a `tf.function`."""
    cached: Callable[..., T] = functools.cache(build)

    @functools.wraps(build)
    def shared(*args: P.args, **kwargs: P.kwargs) -> T:
        with _BUILDING, tf.init_scope():
            return cached(*args, **kwargs)

    return shared
