"""The broker's login and TLS context, read from the files that the settings name."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path

from milliflow.config.mqtt import Address, MqttSettings
from milliflow.errors import InputError

_MAX_PASSWORD_BYTES = 8192


@dataclass(frozen=True)
class Credentials:
    url: str
    address: Address
    username: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None

    @classmethod
    def of(cls, settings: MqttSettings) -> "Credentials":
        if settings.broker is None:
            raise InputError("no broker is set. Give --mqtt, or set broker under [mqtt]")
        address = Address.of(settings.broker)
        password = _read_password(settings.password_file) if settings.password_file else None
        tls = _tls_context(settings) if address.tls else None
        return cls(settings.broker, address, settings.username, password, tls)


def _read_start(key: str, path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_PASSWORD_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"cannot read mqtt.{key}, {path}: {error.strerror}. "
            "Put it there, where the user that runs milliflow can read it"
        ) from None


def _read_password(path: Path) -> str:
    content = _read_start("password_file", path)
    try:
        password = content.decode("utf-8-sig").strip("\r\n")
    except UnicodeDecodeError:
        password = ""
    if not password or len(content) > _MAX_PASSWORD_BYTES or set(password) & set("\0\r\n"):
        raise InputError(f"{path} holds no usable password. Write it alone on one line, in UTF-8")
    return password


def _tls_context(settings: MqttSettings) -> ssl.SSLContext:
    for key in ("ca_file", "cert_file", "key_file"):
        if path := getattr(settings, key):
            _read_start(key, path)  # The ssl module does not say which file it could not open.
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except ssl.SSLError:
        raise InputError(f"{settings.ca_file} holds no certificate. Give one in PEM") from None
    if settings.cert_file:
        try:
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        except ssl.SSLError:
            raise InputError(
                f"cannot use {settings.cert_file} with its key. Give mqtt.cert_file and "
                "mqtt.key_file as a matching pair in PEM, with no passphrase"
            ) from None
    return context
