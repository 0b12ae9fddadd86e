from pika.spec import Channel, Connection

from conformance.support import frames


class Talker:
    """It opens again whatever the broker closes. It does not decode what it is delivered."""

    def __init__(self, rig):
        self.rig = rig
        self.connect()
        self.peer.queue("a", {"x-dead-letter-exchange": "a", "x-max-priority": 2}, holding="12")
        self.peer.exchange("a", "x-delayed-message", {"x-delayed-type": "topic"})
        self.peer.bind("a", "a", "#")

    def connect(self):
        self.peer = self.rig.connect()
        self.peer.ignored_frames = (frames.HEADER, frames.BODY)

    def reconnect(self):
        self.peer.drop()
        self.connect()

    def take_step(self, action, value):
        """False if its channel was closed."""
        if action.startswith("send"):
            self.peer.put(value)
        elif action == "wait":
            self.rig.advance(value)
        elif action == "jump":
            self.rig.set_clock(value)
        else:
            self.rig.set_alarms(disk=bool(value))
        if self.peer.take(Connection.Close, Channel.CloseOk) or action.endswith("hang up"):
            self.reconnect()
        elif self.peer.take(Channel.Close):
            self.peer.put(*map(frames.method_frame, (Channel.CloseOk(), Channel.Open())))
        else:
            return True
        return False
