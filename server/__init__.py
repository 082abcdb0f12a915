"""The truthserve command and its HTTP server."""
