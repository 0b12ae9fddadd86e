"""The management API, and what operators set through it as clients meet it."""
