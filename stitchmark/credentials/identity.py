"""Who signs: a private key, and the certificates that name its holder."""

import io
import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import c2pa
import PIL.Image
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from stitchmark.atomic import write_file
from stitchmark.credentials import sdk
from stitchmark.errors import InputError
from stitchmark.versioned import Versioned, read_versioned

MAX_FILE_BYTES = 2**20
MAX_NAME_BYTES = 64
# Without a time stamp, a signature is valid only as long as its certificate is.
_LIFETIME = timedelta(days=36525)
# C2PA's own purpose, and the one that older validators ask for.
_PURPOSES = [x509.ObjectIdentifier("1.3.6.1.4.1.62558.2.1"), ExtendedKeyUsageOID.EMAIL_PROTECTION]
_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


class _Stored(Versioned):
    format: str = "stitchmark-identity"
    version: int = 1
    chain: str
    certificate: str
    private_key: str


@dataclass(frozen=True, repr=False)
class Identity:
    """Signs files with Content Credentials. Its holder can sign any file in this name.

    Attributes:
        chain: The certificates that go into each signature, the signer's first, as PEM.
        certificate: What others add to their trust list in order to trust this identity, as PEM.
        private_key: As PEM.
        timestamp_server: Where each signature gets a time stamp. By default none is asked.

    Example:
        >>> stitchmark.Identity.create("Zoë Adler").save("zoe.identity")
        >>> stitchmark.Identity.load("zoe.identity").name
        'Zoë Adler'
    """

    chain: str
    certificate: str
    private_key: str
    timestamp_server: str | None = field(default=None, kw_only=True)

    @classmethod
    def create(cls, name: str) -> Identity:
        """Make an identity of your own. Public validators do not know it, and say so.

        Args:
            name: Who signs, as everyone who checks a file will see it.

        Returns:
            An ES256 key, certified for 100 years by a root whose key is thrown away.

        Raises:
            InputError: The name is empty, too long or not printable.
        """
        name = name.strip()
        if not name.isprintable() or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
            raise InputError(f"A name is printable text of 1 to {MAX_NAME_BYTES} bytes, but got {name!r}.")
        root_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        root, leaf = (_certify(name, subject, root_key) for subject in (root_key, key))
        return cls(_pem(leaf), _pem(root), _key_pem(key))

    @classmethod
    def from_certificate(cls, chain: bytes, private_key: bytes, password: bytes | None = None) -> Identity:
        """Use a certificate that an authority has issued to you.

        Args:
            chain: PEM: your certificate, then those of the intermediate authorities.
            private_key: PEM: ECDSA (P-256, P-384 or P-521), Ed25519, or RSA of 2048 bits or more.
            password: Opens `private_key`, if it is encrypted.

        Returns:
            An identity that has signed a test picture.

        Raises:
            InputError: The two cannot be read, do not belong together, or are not fit for C2PA.
        """
        try:
            leaf, *authorities = x509.load_pem_x509_certificates(chain)
        except ValueError:
            raise InputError("The certificate must be PEM, with a line BEGIN CERTIFICATE.") from None
        try:
            key = serialization.load_pem_private_key(private_key, password)
        except ValueError, TypeError, UnsupportedAlgorithm:
            raise InputError("The private key is not PEM, or the password does not fit it.") from None
        if key.public_key() != leaf.public_key():
            raise InputError("The private key does not belong to the first certificate. Put yours first.")
        # C2PA wants the root left out of a signature.
        between = [other for other in authorities if other.issuer != other.subject]
        identity = cls("".join(map(_pem, [leaf, *between])), _pem(leaf), _key_pem(key))
        _check_fit(identity)
        return identity

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Identity:
        """Read a saved identity.

        Args:
            path: A file from `save` or `stitchmark identity`.

        Returns:
            The identity.

        Raises:
            InputError: The file is missing or damaged, or its certificate has expired.
        """
        if not Path(path).is_file():
            raise InputError(f"There is no identity at {path}. Make one with `stitchmark identity`.")
        stored = read_versioned(path, [_Stored], MAX_FILE_BYTES)
        identity = cls(stored.chain, stored.certificate, stored.private_key)
        try:
            whole = identity._key.public_key() == identity._leaf.public_key()
        except ValueError:
            whole = False
        if not whole:
            raise InputError(f"{path} is damaged: its key does not fit its certificate. Restore your backup.")
        if (end := identity._leaf.not_valid_after_utc) < datetime.now(UTC):
            raise InputError(f"The certificate in {path} expired on {end:%Y-%m-%d}. Make a new identity.")
        return identity

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read.

        Args:
            path: A new file. An existing one is never replaced.
        """
        stored = _Stored(chain=self.chain, certificate=self.certificate, private_key=self.private_key)
        write_file(path, stored.encoded(), private=True)

    def with_timestamps(self, server: str) -> Identity:
        """Have each signature dated by a third party, so that it outlives the certificate.

        Args:
            server: The address of an RFC 3161 time stamp server. It is sent a digest, and no picture.

        Returns:
            This identity, asking that server.

        Raises:
            InputError: The address is not http or https.
        """
        if urlsplit(server).scheme not in ("http", "https") or not urlsplit(server).hostname:
            raise InputError(
                f"A time stamp server's address starts with http:// or https://, but got {server!r}."
            )
        return replace(self, timestamp_server=server)

    @property
    def name(self) -> str:
        """Who signs."""
        subject = self._leaf.subject
        names = subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        return str(names[0].value) if names else subject.rfc4514_string()

    @property
    def fingerprint(self) -> str:
        """A name for the certificate that is safe to show."""
        return self._leaf.fingerprint(hashes.SHA256())[:8].hex()

    @property
    def signing_key(self) -> sdk.SigningKey:
        """This identity as the C2PA library wants it."""
        return sdk.SigningKey(self.chain, self.private_key, self._algorithm, self.timestamp_server)

    @property
    def _algorithm(self) -> str:
        match self._key:
            case ec.EllipticCurvePrivateKey(curve=curve) if curve.name in _CURVES:
                return _CURVES[curve.name]
            case ed25519.Ed25519PrivateKey():
                return "ED25519"
            case rsa.RSAPrivateKey():
                return "PS256"
        raise InputError("C2PA takes an ECDSA (P-256, P-384 or P-521), Ed25519 or RSA key, and no other.")

    @property
    def _leaf(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.chain.encode())

    @property
    def _key(self) -> PrivateKeyTypes:
        return serialization.load_pem_private_key(self.private_key.encode(), None)

    def __repr__(self) -> str:
        return f"Identity({self.name!r}, {self.fingerprint})"


def _check_fit(identity: Identity) -> None:
    """C2PA has many rules for a certificate, and the library knows them."""
    PIL.Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG")
    try:
        signed, _ = sdk.write(file.getvalue(), "image/png", identity.signing_key, {}, file.getvalue())
        statuses = sdk.read(signed).get("validation_status", [])
        faults = [
            s.get("explanation", s["code"]) for s in statuses if s["code"] != "signingCredential.untrusted"
        ]
    except c2pa.C2paError as error:
        faults = [str(error)]
    if faults:
        raise InputError(
            f"This certificate cannot sign Content Credentials ({'; '.join(faults)}). It must be current, "
            "issued by an authority, and meant for C2PA, documents or e-mail."
        )


def _certify(
    name: str, key: ec.EllipticCurvePrivateKey, root: ec.EllipticCurvePrivateKey
) -> x509.Certificate:
    """The root's own certificate if `key` is `root`, and otherwise the signer's."""
    is_root, start = key is root, datetime.now(UTC) - timedelta(days=1)  # Clocks differ.
    signer = [x509.NameAttribute(kind, name) for kind in (NameOID.ORGANIZATION_NAME, NameOID.COMMON_NAME)]
    issuer = [*signer, x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, "Self-made root")]
    unused = ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
    usage = x509.KeyUsage(
        digital_signature=not is_root,
        key_cert_sign=is_root,
        **dict.fromkeys([*unused, "crl_sign", "encipher_only", "decipher_only"], False),
    )
    builder = (
        x509.CertificateBuilder()
        .issuer_name(x509.Name(issuer))
        .subject_name(x509.Name(issuer if is_root else signer))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LIFETIME)
        .add_extension(x509.BasicConstraints(is_root, None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(root.public_key()), critical=False)
    )
    if not is_root:
        builder = builder.add_extension(x509.ExtendedKeyUsage(_PURPOSES), critical=False)
    return builder.sign(root, hashes.SHA256())


def _pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def _key_pem(key: PrivateKeyTypes) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
