"""Definitions in RabbitMQ's JSON format: exporting them, and importing them whole or not at all."""
