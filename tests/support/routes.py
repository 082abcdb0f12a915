"""Every route that a server has mounted, whether or not its schema lists it."""

import re

# A mount has no methods, so vLLM leaves it out of the list that it logs.
MOUNTS = [("GET", "/metrics/anything")]


def mounted(server):
    logged = re.findall(r"Route: (\S+), Methods: ([A-Z, ]+)", server.log.read_text())
    routes = {(method, path) for path, methods in logged for method in methods.split(", ")}
    paths = server.http.get("/openapi.json").json()["paths"]
    typed = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert {(method, path.replace(":path", "")) for method, path in routes} > typed
    return sorted({*routes, *MOUNTS})
