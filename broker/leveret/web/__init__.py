"""A small HTTP/1.1 server, on the llhttp parser. It knows nothing of brokers.

General web frameworks take longer over a request than the broker takes to answer it, and read
ahead for clients that have not logged in.
"""
