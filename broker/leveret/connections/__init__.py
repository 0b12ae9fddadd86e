"""The state machines of connections and channels. They touch no socket."""
