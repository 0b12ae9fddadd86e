"""One namespace of exchanges, queues and bindings, and the operations on them."""
