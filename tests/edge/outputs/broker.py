"""A real Mosquitto on loopback, and clients that listen to it."""

import datetime
import getpass
import json
import socket
import subprocess
import threading
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.edge.outputs.rooms import program, until

HOST = "127.0.0.1"


def free_ports(count):
    holders = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [holder.getsockname()[1] for holder in holders]
    for holder in holders:
        holder.close()
    return ports


class Mosquitto:
    """`port` is open to all. `guarded_port` has the lines that `start` is given."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port, self.guarded_port = free_ports(2)
        self.url = f"mqtt://{HOST}:{self.port}"
        self.process = None

    def start(self, *guards):
        lines = [f"user {getpass.getuser()}", "per_listener_settings true", "set_tcp_nodelay true"]
        lines += [f"listener {self.guarded_port} {HOST}", *guards]
        lines += [f"listener {self.port} {HOST}", "allow_anonymous true"]
        settings = self.folder / "mosquitto.conf"
        settings.write_text("\n".join(lines) + "\n")
        command = [program("mosquitto"), "-c", settings]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        until(self._listens)
        return self

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def login(self, username, password):
        """The line that demands this login."""
        path = self.folder / "passwords"
        path.touch(0o600)
        subprocess.run([program("mosquitto_passwd"), "-b", path, username, password], check=True)
        return f"password_file {path}"

    def _listens(self):
        assert self.process.poll() is None, "Mosquitto refused its settings"
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


def certificate(stem, address=HOST):
    """A self-signed certificate and its key, as files."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, stem.name)])
    day, pem = datetime.timedelta(1), serialization.Encoding.PEM
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    public, private = stem.with_suffix(".pem"), stem.with_suffix(".key")
    public.write_bytes(
        draft.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    form = serialization.PrivateFormat.PKCS8
    private.write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    return public, private


class Listener:
    """Keeps every message on the topics that it follows."""

    def __init__(self, broker, topic="#"):
        self.messages = []
        self.client = Client(CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _, __, message: self.hear(message)
        subscribed = threading.Event()
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect(HOST, broker.port)
        self.client.subscribe(topic)
        self.client.loop_start()
        assert subscribed.wait(30)

    def hear(self, message):
        self.messages.append(message)

    def texts(self, ending):
        return [item.payload.decode() for item in self.messages[:] if item.topic.endswith(ending)]

    def payloads(self, ending):
        return list(map(json.loads, self.texts(ending)))

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()


class HomeAssistant(Listener):
    """Turns discovery into entities, and like the real one subscribes to their topics only then."""

    def __init__(self, broker):
        self.components, self.events = {}, []
        self._values, self._latest = {}, {}
        self._jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
        super().__init__(broker, "homeassistant/device/+/config")

    def announce(self):
        self.client.publish("homeassistant/status", "online")

    def state(self, name):
        for key, component in self.components.copy().items():
            if component["name"] == name:
                topic = component.get("availability_topic")
                available = topic is None or self._latest.get(topic) == "online"
                return self._values.get(key) if available else "unavailable"
        return None

    def hear(self, message):
        super().hear(message)
        text = self._latest[message.topic] = message.payload.decode()
        if message.topic.endswith("/config"):
            self._discover(json.loads(text)["components"])
        for key, component in self.components.items():
            if component.get("state_topic") == message.topic:
                value = self.render(component["value_template"], text)
                if component["platform"] != "event":
                    if value in (*component.get("options", [value]), "None"):
                        self._values[key] = value
                elif value and json.loads(value)["event_type"] in component["event_types"]:
                    self.events.append(json.loads(value))

    def render(self, template, text):
        return self._jinja.from_string(template).render(value=text, value_json=json.loads(text))

    def _discover(self, components):
        for key, component in components.items():
            if component.keys() == {"platform"}:
                self.components.pop(key, None)
            elif component != self.components.get(key):
                self.components[key] = component
                for topic in {"state_topic", "availability_topic"} & component.keys():
                    self.client.subscribe(component[topic])
