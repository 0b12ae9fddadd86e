"""The web console: pages rendered over the same operations as the HTTP API."""
