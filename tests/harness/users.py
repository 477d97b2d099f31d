"""Further users of a controller, each with a client of their own."""

import json
from contextlib import ExitStack

from harness.api import Api
from harness.client import Client
from harness.controller import Controller

PASSWORD = " correct horse "


class Users(ExitStack):
    """Use it in a `with` block, which removes the clients."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def client(self) -> Client:
        client = Client()
        self.callback(client.close, check=False)
        return client

    def invite(self, name: str) -> str:
        """Adds a user, and gives their registration token."""
        added = self.controller.client.run("add-user", name, "-c", self.controller.name)
        return added.stdout.split()[-1]

    def add(self, name: str) -> Client:
        client = self.client()
        client.run("register", self.invite(name), stdin=f"{PASSWORD}\n")
        return client

    def api(self, client: Client) -> Api:
        known = json.loads((client.data / "controllers.json").read_text())
        return Api(self.controller, known["controllers"][self.controller.name]["token"])
