"""Seals as RFC 9180 says, in base mode with X25519, HKDF-SHA256 and ChaCha20-Poly1305."""

import hmac

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

KEM = b"HPKE-v1KEM\x00\x20"
SUITE = b"HPKE-v1HPKE\x00\x20\x00\x01\x00\x03"


def extract(suite, salt, label, material):
    return hmac.digest(salt, suite + label + material, "sha256")


def expand(suite, key, label, info, size):
    return hmac.digest(key, size.to_bytes(2) + suite + label + info + b"\1", "sha256")[:size]


def seal(recipient, info, aad, data):
    own = X25519PrivateKey.generate()
    public = own.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    agreed = own.exchange(X25519PublicKey.from_public_bytes(recipient))
    shared = expand(
        KEM, extract(KEM, b"", b"eae_prk", agreed), b"shared_secret", public + recipient, 32
    )
    context = (
        b"\0" + extract(SUITE, b"", b"psk_id_hash", b"") + extract(SUITE, b"", b"info_hash", info)
    )
    secret = extract(SUITE, shared, b"secret", b"")
    cipher = ChaCha20Poly1305(expand(SUITE, secret, b"key", context, 32))
    return public + cipher.encrypt(expand(SUITE, secret, b"base_nonce", context, 12), data, aad)
