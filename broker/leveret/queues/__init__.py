"""Queues: ready order, consumers, the delivery loop, expiry, limits and retries."""
