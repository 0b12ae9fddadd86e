"""AMQP 0-9-1 as bytes: frames, methods, properties, tables and reply codes."""
