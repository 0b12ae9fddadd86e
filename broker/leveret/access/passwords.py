"""Password hashes: scrypt for those set here, and RabbitMQ's for those that were imported."""

import base64
import binascii
import hashlib
import hmac
import os
from typing import NamedTuple

SCRYPT = "leveret_password_hashing_scrypt"
SHA256 = "rabbit_password_hashing_sha256"
_RABBITMQ_DIGESTS = {
    SHA256: "sha256",
    "rabbit_password_hashing_sha512": "sha512",
    "rabbit_password_hashing_md5": "md5",
}
ALGORITHMS = (SCRYPT, *_RABBITMQ_DIGESTS)


class PasswordHash(NamedTuple):
    """`text` is the salt and then the digest, in Base64. If it is empty, no password matches."""

    algorithm: str = SHA256
    text: str = ""

    def is_slow(self) -> bool:
        return self.algorithm == SCRYPT and bool(self.text)

    def matches(self, password: bytes) -> bool:
        stored = base64.b64decode(self.text)
        salt = stored[: _salt_size(self.algorithm)]
        expected = salt + _digest(self.algorithm, salt, password)
        return bool(password) and hmac.compare_digest(stored, expected)

    def check(self) -> None:
        """Raises ValueError if it could never be used."""
        if self.algorithm not in ALGORITHMS:
            raise ValueError(f"hashing_algorithm must be one of {', '.join(ALGORITHMS)}")
        try:
            base64.b64decode(self.text, validate=True)
        except binascii.Error, ValueError:
            raise ValueError("password_hash is not Base64") from None


def hash_password(password: bytes, algorithm: str = SCRYPT) -> PasswordHash:
    """With scrypt it takes some 40 ms, so it belongs on a thread."""
    salt = os.urandom(_salt_size(algorithm))
    encoded = base64.b64encode(salt + _digest(algorithm, salt, password))
    return PasswordHash(algorithm, encoded.decode())


def _salt_size(algorithm: str) -> int:
    return 16 if algorithm == SCRYPT else 4


def _digest(algorithm: str, salt: bytes, password: bytes) -> bytes:
    if algorithm == SCRYPT:
        return hashlib.scrypt(password, salt=salt, n=1 << 14, r=8, p=1, dklen=32)
    return hashlib.new(_RABBITMQ_DIGESTS[algorithm], salt + password).digest()
