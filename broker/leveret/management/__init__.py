"""Operations on a running broker, and over them the HTTP API, metrics and console."""
