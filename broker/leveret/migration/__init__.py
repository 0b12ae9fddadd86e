"""Moves definitions and messages from one running broker to another."""
