"""Exchanges and bindings: a routing key and properties go in, destinations come out."""
