"""The HTTP API. Handlers only translate: the operations beneath them hold the rules."""
