"""Stands between a client and a broker, so that a test can alter what the broker says."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def relay(broker_port, alter):
    """Yields its URL. `alter` gets each frame from the broker, and returns what to send instead."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", broker_port)) as broker:
                for side in (broker, self.request):
                    side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=_copy, args=(self.request, broker), daemon=True).start()
                with suppress(OSError), broker.makefile("rb") as frames:
                    while len(prefix := frames.read(7)) == 7:
                        frame = prefix + frames.read(int.from_bytes(prefix[3:]) + 1)
                        self.request.sendall(alter(frame))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"amqp://guest:guest@127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def is_method(frame, class_id, method_id):
    return frame[0] == 1 and frame[7:11] == class_id.to_bytes(2) + method_id.to_bytes(2)


def _copy(client, broker):
    with suppress(OSError):
        while data := client.recv(1 << 16):
            broker.sendall(data)
    with suppress(OSError):
        broker.shutdown(socket.SHUT_RDWR)
