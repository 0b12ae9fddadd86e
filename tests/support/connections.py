"""pika connections that a test need not close itself."""

import contextlib

import pika


class Connections:
    def __init__(self):
        self._opened = []

    def open(self, url, **client_properties):
        parameters = pika.URLParameters(url)
        parameters.client_properties = client_properties
        self._opened.append(pika.BlockingConnection(parameters))
        return self._opened[-1]

    def confirming_channel(self, url):
        channel = self.open(url).channel()
        channel.confirm_delivery()
        return channel

    def close(self):
        for connection in self._opened:
            with contextlib.suppress(pika.exceptions.AMQPError):
                connection.close()
