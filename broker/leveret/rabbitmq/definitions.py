"""Files of definitions, for both rabbitmqctl and rabbitmqadmin. The file - is standard I/O."""

import json
import os
import sys
from pathlib import Path

from leveret.client.api import Api
from leveret.server.logs import printable


def export_to(file: str, api: Api, *vhost: str) -> None:
    text = json.dumps(api.get("definitions", *vhost))
    if file == "-":
        print(text)
        return
    # It holds the hashes of passwords.
    with open(file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        output.write(text)


def import_from(file: str, api: Api, *vhost: str) -> None:
    content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    answer = api.post("definitions", *vhost, body=content)
    for warning in answer["warnings"] if answer else ():
        print(f"Warning: {printable(warning)}", file=sys.stderr)
