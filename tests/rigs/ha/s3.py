"""A real S3 server, MinIO, with one bucket."""

import http.client
import subprocess
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from harness import eventually
from harness.controller import loopback_address
from rigs.ha.programs import spawn

KEYS = {"AWS_ACCESS_KEY_ID": "operator", "AWS_SECRET_ACCESS_KEY": "the-buckets-own-secret"}


class S3:
    def __init__(self, directory: Path) -> None:
        self.directory, self.address = directory, f"{loopback_address()}:9000"
        self._bucket = directory / "data/blobs"
        self._bucket.mkdir(parents=True)
        self._server: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        settings = {
            "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_BROWSER": "off",
            # Or it would ask its makers for a newer version.
            "MINIO_UPDATE": "off",
        }
        command = [
            "minio",
            "server",
            "--quiet",
            "--address",
            self.address,
            str(self._bucket.parent),
        ]
        self._server = spawn(self.directory / "minio.log", command, settings)
        eventually(self._is_ready, "MinIO to start")

    def _is_ready(self) -> bool:
        with suppress(OSError), closing(http.client.HTTPConnection(self.address)) as server:
            server.request("GET", "/minio/health/cluster")
            return server.getresponse().status == 200
        return False

    def flags(self) -> list[str]:
        """For `coven enable-ha`."""
        return ["--blobs", "s3://blobs/site", "--s3-endpoint", f"http://{self.address}"]

    def objects(self) -> list[str]:
        """MinIO keeps each in a directory of its name."""
        return [
            str(file.parent.relative_to(self._bucket)) for file in self._bucket.rglob("xl.meta")
        ]

    def client(self) -> Any:
        return boto3.client(
            "s3",
            endpoint_url=f"http://{self.address}",
            region_name="us-east-1",
            aws_access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            config=Config(proxies={}),
        )

    def close(self) -> None:
        if self._server:
            with self._server:
                self._server.kill()
