"""Names that the broker and its tools share."""

DEFAULT_EXCHANGE = "amq.default"  # stands for the empty name in paths, permissions and messages
