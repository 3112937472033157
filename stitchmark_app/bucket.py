"""Objects in Amazon S3, Google Cloud Storage, and the servers that speak their protocols."""

import importlib.util
import mimetypes
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import PurePath, PurePosixPath
from typing import TYPE_CHECKING

from stitchmark.errors import InputError

if TYPE_CHECKING:
    from obstore import PutMode
    from obstore.store import ClientConfig, GCSStore, S3Store

_CONNECTING = threading.Lock()
# The client's default of 30 s for a whole request is too short for a large image.
_CLIENT: ClientConfig = {"timeout": timedelta(minutes=15), "allow_http": True}


class BucketError(OSError):
    """A bucket refused a request, or did not answer."""


@dataclass(frozen=True)
class Address:
    """An object or a folder of objects. `bucket` is such as `s3://name`, and `key` has no outer slashes."""

    bucket: str
    key: str

    @classmethod
    def parse(cls, text: str) -> Address:
        if not (found := re.fullmatch(r"((?:s3|gs)://[\w.-]+)(/.*)?", text)):
            raise InputError(f"{text} is neither a path, nor s3://BUCKET/NAME, nor gs://BUCKET/NAME")
        if not (importlib.util.find_spec("obstore") and importlib.util.find_spec("boto3")):
            raise InputError(
                f"{text} needs the buckets extra. In the checkout, run: pip install '.[buckets]'"
            )
        return cls(found[1], (found[2] or "").strip("/"))

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}"

    def __truediv__(self, name: str | PurePath) -> Address:
        return Address(self.bucket, PurePosixPath(self.key, PurePath(name).as_posix()).as_posix())

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def absolute(self) -> Address:
        return self

    def exists(self) -> bool:
        try:
            with self._asking() as store:
                store.head(self.key)
        except FileNotFoundError:
            return False
        return True

    def open(self) -> tuple[int, Iterator[bytes]]:
        """The object's size, and its content as it arrives."""

        def chunks() -> Iterator[bytes]:
            with self._asking():
                yield from map(bytes, reply.stream())

        with self._asking() as store:
            reply = store.get(self.key)
        return reply.meta["size"], chunks()

    def write(self, content: bytes, *, replace: bool) -> None:
        """One request, so the object appears whole or not at all. The server itself refuses a taken name."""
        kind = mimetypes.guess_file_type(self.name)[0] or "application/octet-stream"
        with self._asking() as store:
            mode: PutMode = "overwrite" if replace else "create"
            store.put(self.key, content, mode=mode, attributes={"Content-Type": kind}, use_multipart=False)

    def unlink(self) -> None:
        with self._asking() as store:
            store.delete(self.key)

    def below(self) -> Iterator[str]:
        """The names of all objects in this folder and further down, fetched a page at a time."""
        with self._asking() as store:
            for page in store.list(self.key, chunk_size=1000):
                for entry in page:
                    name = entry["path"].removeprefix(self.key).lstrip("/")
                    if name and (entry["size"] or PurePosixPath(name).suffix):  # else a folder's marker
                        yield name

    @contextmanager
    def _asking(self) -> Iterator[S3Store | GCSStore]:
        from botocore.exceptions import BotoCoreError, ClientError
        from obstore import exceptions

        try:
            with _CONNECTING:
                store = _store(self.bucket)
            yield store
        except exceptions.AlreadyExistsError as error:
            raise InputError(f"{self} already exists and will not be replaced.") from error
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{self} does not exist, or its bucket does not.") from error
        except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError) as error:
            raise BucketError(f"Access to {self} is denied. Check your credentials and rights.") from error
        except (exceptions.BaseError, ValueError, BotoCoreError, ClientError) as error:
            cause = " ".join(str(error).partition("\n\nDebug source")[0].split())
            raise BucketError(f"Cannot use {self}: {cause[:400]}") from error


@cache
def _store(bucket: str) -> S3Store | GCSStore:
    from obstore.store import GCSStore, S3Store

    scheme, _, name = bucket.partition("://")
    if scheme == "gs":
        return GCSStore(name, client_options=_CLIENT)

    # boto3 knows every place where AWS's tools keep their settings: profiles, single sign-on, roles.
    import boto3
    from obstore.auth.boto3 import Boto3CredentialProvider

    session = boto3.Session()
    endpoint = session.client("s3").meta.endpoint_url
    config: dict = {} if endpoint.endswith(".amazonaws.com") else {"endpoint": endpoint}
    if session.get_credentials() is None:  # A public bucket needs none.
        return S3Store(name, client_options=_CLIENT, skip_signature=True, **config)
    credentials = Boto3CredentialProvider(session, ttl=timedelta(minutes=10))
    return S3Store(name, client_options=_CLIENT, credential_provider=credentials, **config)
