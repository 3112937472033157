"""A real S3 server, SeaweedFS, and a small fake of Google Cloud Storage's XML API, both on 127.0.0.1.

Each yields the environment for its clients: dummy credentials, and no look-up of a cloud's metadata.
"""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from places import ROOT

BUCKET = "library"
WEED = shutil.which("weed") or shutil.which("weed", path=ROOT / ".seaweedfs/bin")
_LISTENERS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in held]


@contextmanager
def seaweedfs(folder):
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    key, ports = "dummy", dict(zip(_LISTENERS, free_ports(len(_LISTENERS)), strict=True))
    identity = {"name": key, "credentials": [{"accessKey": key, "secretKey": key}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [WEED, "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", *(f"-{n}={p}" for n, p in ports.items())]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": key,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as weed,
    ):
        try:
            with mock.patch.dict(os.environ, environment):
                client = boto3.Session().client("s3")
            deadline = time.monotonic() + 120
            while True:
                try:
                    with suppress(
                        client.exceptions.BucketAlreadyOwnedByYou, client.exceptions.BucketAlreadyExists
                    ):
                        client.create_bucket(Bucket=BUCKET)
                    client.put_object(Bucket=BUCKET, Key=".ready", Body=b"ready")
                    break
                except (BotoCoreError, ClientError) as error:
                    if weed.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"SeaweedFS did not start: see {log.name}") from error
                    time.sleep(0.2)
            yield environment
        finally:
            weed.kill()


class _CloudStorage(BaseHTTPRequestHandler):
    """Pages hold two objects, so that every listing needs several."""

    def answer(self):
        url, objects = urlsplit(self.path), self.server.objects
        bucket, _, key = unquote(url.path).lstrip("/").partition("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if bucket != BUCKET:
            return self.reply(404)
        if not key:
            return self.reply(200, self.page(dict(parse_qsl(url.query))).encode())
        if self.command == "PUT":
            if self.headers.get("x-goog-if-generation-match") == "0" and key in objects:
                return self.reply(412)
            objects[key] = body
            return self.reply(200)
        if key not in objects:
            return self.reply(404)
        return self.reply(200, objects.pop(key) if self.command == "DELETE" else objects[key])

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def page(self, query):
        objects, after = dict(self.server.objects), query.get("continuation-token", "")
        keys = sorted(key for key in objects if key.startswith(query.get("prefix", "")) and key > after)
        rows = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{len(objects[key])}</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[:2]
        )
        more = f"<NextContinuationToken>{escape(keys[1])}</NextContinuationToken>" if keys[2:] else ""
        return f"<ListBucketResult>{rows}{more}</ListBucketResult>"

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def fake_cloud_storage():
    with ThreadingHTTPServer(("127.0.0.1", 0), _CloudStorage) as server:
        server.objects, host = {}, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        account = {"gcs_base_url": f"http://{host}", "disable_oauth": True}
        account |= dict.fromkeys(["client_email", "private_key", "private_key_id"], "")
        try:
            yield {
                "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account),
                "GCE_METADATA_HOST": host,
                "GCE_METADATA_IP": host,
            }
        finally:
            server.shutdown()
