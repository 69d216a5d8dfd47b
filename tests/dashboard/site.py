"""A real dashboard process of a deployment."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.support.services import PATIENCE_S


class Site:
    def __init__(self, deployment, *options):
        self.deployment = deployment
        self.process = deployment.start("dashboard", "--dashboard-port", 0, *options)
        self.url = deployment.wait("the dashboard to listen", lambda: self.process.logged("Serving"))[0]["url"]

    def request(self, path, method="GET", **headers):
        """The status, headers and body."""
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=PATIENCE_S)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.headers, response.read()
        finally:
            connection.close()

    def api(self, resource):
        """The status and the JSON."""
        status, _, body = self.request(f"/api/{resource}")
        return status, json.loads(body)

    def wait(self, resource, condition=lambda _: True):
        """The first good answer that meets the condition."""

        def attempt():
            status, answer = self.api(resource)
            return status == 200 and condition(answer) and answer

        return self.deployment.wait(f"an answer on {resource}", attempt)
