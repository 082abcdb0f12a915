"""A client of the belief routes."""

import uuid


class App:
    """One user's namespace."""

    def __init__(self, server):
        self.http, self.namespace = server.http, uuid.uuid4().hex

    def call(self, method, path, body=None, **query):
        response = self.http.request(method, f"/v1/{path}", json=body, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def believe(self, statement, **fields):
        body = {"statement": statement, "namespace": self.namespace, **fields}
        return self.call("POST", "beliefs", body)

    def again(self, belief):
        return self.call("GET", f"beliefs/{belief['id']}")

    def find(self, **query):
        return self.call("GET", "beliefs", namespace=self.namespace, **query)["data"]
