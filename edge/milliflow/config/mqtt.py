"""The MQTT broker, its login, and the names under which the room is published."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from milliflow.config.room import Name
from milliflow.schema import Strict

_PORT_FROM_SCHEME = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool

    @classmethod
    def of(cls, url: str) -> "Address":
        """No error repeats the URL, which may hold a password."""
        if "@" in url:
            raise ValueError("leave the login out, and set mqtt.username and mqtt.password_file")
        try:
            parts = urlsplit(url.strip())
            port = _PORT_FROM_SCHEME[parts.scheme]
            host = (parts.hostname or "").encode("idna").decode()
            whole = not (parts.path.strip("/") or parts.query or parts.fragment)
            if whole and host.isprintable() and host.split() == [host] and parts.port != 0:
                return cls(host, parts.port or port, parts.scheme == "mqtts")
        except (KeyError, ValueError):
            pass
        raise ValueError("give mqtts://HOST[:PORT], or mqtt://HOST[:PORT] for no encryption")


def _url(url: str) -> str:
    Address.of(url)
    return url.strip()


def _identifier(text: str) -> str:
    if not (text.isascii() and text.replace("_", "a").replace("-", "a").isalnum()):
        raise ValueError("use only letters, digits, _ and -. mqtt.name can be any text")
    return text


def _topic(text: str) -> str:
    if {"+", "#"} & set(text) or text.startswith("$") or "" in text.split("/"):
        raise ValueError("give a topic such as home/radar, with no +, #, leading $ or empty level")
    return text


def _digits_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Text = Annotated[str, BeforeValidator(_digits_as_text)]
Prefix = Annotated[Name, AfterValidator(_topic)]


class MqttSettings(Strict):
    """The `[mqtt]` section."""

    broker: Annotated[str, AfterValidator(_url)] | None = None
    """None publishes nothing."""
    username: Annotated[Text, Field(min_length=1, max_length=1024)] | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    """The authority that signed the broker's certificate. None trusts the system's."""
    cert_file: Path | None = None
    key_file: Path | None = None
    """With `cert_file`, for a broker that asks for a client certificate."""

    id: Annotated[Text, Field(max_length=64), AfterValidator(_identifier)] | None = None
    """Names the device in topics and unique ids. None derives one from the machine."""
    name: Name = "milliflow"
    """What Home Assistant calls the device."""
    prefix: Prefix = "milliflow"
    discovery: bool = True
    discovery_prefix: Prefix = "homeassistant"
    heartbeat_s: Annotated[float, Field(ge=1, le=3600)] = 30.0
    """How often an unchanged state is repeated."""
    points: bool = False
    """Also publish whole results: points, flow, positions and joints."""

    @model_validator(mode="before")
    @classmethod
    def _explain_unsupported_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and "password" in values:
            raise ValueError("put the password in a file, and name that as password_file")
        if isinstance(values, dict) and values.keys() & {"host", "port"}:
            raise ValueError('give the host and the port together, as broker = "mqtts://HOST:PORT"')
        return values

    @model_validator(mode="after")
    def _is_complete(self) -> "MqttSettings":
        if self.broker is None:  # A later layer may give it, and the rest.
            return self
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if (self.ca_file or self.cert_file) and not Address.of(self.broker).tls:
            raise ValueError("certificates are set, but mqtt:// is not encrypted. Use mqtts://")
        return self
