"""A local S3 server. Import both fixtures into a test module, and ask for `bucket`."""

import logging
import os
import threading
import uuid

import pytest

KEY, SECRET = "DUMMYACCESSKEY0000", "dummy/secret+0123456789"


class Bucket:
    """A new bucket. `requests` holds the method, path and Range header of everything that the server was asked."""

    def __init__(self, endpoint, requests):
        import boto3

        self.name, self.endpoint, self.requests = f"test-{uuid.uuid4().hex[:12]}", endpoint, requests
        self.url = f"s3://{self.name}"
        self.client = boto3.client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)

    def put(self, files):
        """Straight into the server's memory, which is quick enough for thousands."""
        for key, content in files.items():
            self._backend().put_object(self.name, key, content.encode() if isinstance(content, str) else content)

    def files(self, prefix=""):
        keys = self._backend().get_bucket(self.name).keys
        return {key.removeprefix(prefix): keys[key].value for key in sorted(keys) if key.startswith(prefix)}

    def _backend(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]


@pytest.fixture(scope="module")
def s3_server():
    """Its address and dummy keys are in the environment, so that subprocesses find it too."""
    import s3fs
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    application, requests, one_at_a_time = create_backend_app("s3"), [], threading.Lock()

    def recorded(environ, respond):
        with one_at_a_time:  # moto's store is not safe for threads
            requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"], environ.get("HTTP_RANGE")))
            return application(environ, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, recorded, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        # Each thread keeps its file system, with the address that it was made for.
        s3fs.S3FileSystem.clear_instance_cache()
        yield endpoint, requests
        s3fs.S3FileSystem.clear_instance_cache()
    server.shutdown()


@pytest.fixture
def bucket(s3_server):
    endpoint, requests = s3_server
    requests.clear()
    return Bucket(endpoint, requests)
