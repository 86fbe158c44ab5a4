"""The test hosts' certificates, good and bad."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def subject_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def issue(title, names=(), issuer=None, days=30, key=None):
    """Returns a certificate and its key. Without names it is a root."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)])
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(
        issuer[0].subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now.replace(tzinfo=None) - datetime.timedelta(days=9),
        now.replace(tzinfo=None) + datetime.timedelta(days=days),
    ).add_extension(x509.BasicConstraints(not names, None), critical=True)
    if names:
        builder = builder.add_extension(
            x509.SubjectAlternativeName(map(subject_name, names)), critical=False
        )
    return builder.sign(issuer[1] if issuer else key, hashes.SHA256()), key


class Authority:
    def __init__(self, directory, names):
        self._directory = directory
        self.root = issue("Test root")
        self.root_file = self.write("root", self.root)[0]
        self.good_files = self.write("good", issue("good", names, self.root))
        self._contexts = {
            None: self._context(self.good_files),
            "old.test": self._context(self.good_files, ["http/1.1"]),
        }
        for name, identity in {
            "untrusted.test": issue("bad", ["untrusted.test"], issue("Another root")),
            "misnamed.test": issue("bad", ["another.test"], self.root),
            "expired.test": issue("bad", ["expired.test"], self.root, days=-1),
        }.items():
            self._contexts[name] = self._context(self.write(name, identity))

    def write(self, name, identity):
        certificate, key = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        certificate.write_bytes(identity[0].public_bytes(PEM))
        key.write_bytes(
            identity[1].private_bytes(
                PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
        )
        return certificate, key

    def _context(self, files, protocols=("h2", "http/1.1")):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*files)
        context.set_alpn_protocols(protocols)
        context.sni_callback = self._choose
        return context

    def _choose(self, connection, name, _):
        connection.sni = name
        connection.context = self._contexts.get(name, connection.context)

    def accept(self, connection):
        return self._contexts[None].wrap_socket(connection, server_side=True)
