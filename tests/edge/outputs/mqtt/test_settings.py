"""The `[mqtt]` section."""

import re
import sys

import pytest

from milliflow.config import load_config
from milliflow.errors import InputError
from milliflow.outputs.mqtt import names
from tests.edge.outputs.broker import HOST


@pytest.mark.skipif(sys.platform != "linux", reason="the claim is an abstract socket")
def test_the_default_id_lasts_and_two_cannot_share_it(publish, tmp_path, monkeypatch):
    identity = tmp_path / "machine-id"
    monkeypatch.setattr(names, "_IDENTITIES", (tmp_path / "absent", identity))
    identity.write_text("0123456789abcdef\n")
    first = publish(id=None)
    with pytest.raises(InputError, match=f"publishes as {first.topics.id}"):
        publish(id=None)
    first.close()
    assert publish(id=None).topics == first.topics and first.topics.id not in "0123456789abcdef"
    identity.write_text("fedcba9876543210\n")
    assert publish(id=None).topics != first.topics


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"broker": HOST}, "give mqtts://HOST"),
        ({"broker": f"mqtt://{HOST}:99999"}, "give mqtts://HOST"),
        ({"broker": f"mqtt://me:hunter2@{HOST}"}, "leave the login out"),
        ({"password": "hunter2"}, "password_file"),
        ({"password_file": "x"}, "needs a username"),
        ({"ca_file": "x"}, "not encrypted"),
        ({"id": "a/b"}, "only letters"),
        ({"host": HOST}, 'broker = "mqtts://HOST:PORT"'),
        ({"prefix": "a/#"}, "no +, #"),
    ],
)
def test_bad_settings_are_refused(broker, settings, message):
    flags = {f"mqtt.{key}": value for key, value in ({"broker": broker.url} | settings).items()}
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        load_config(None, flags)
    assert "hunter2" not in str(refusal.value)


def test_an_id_or_a_username_may_be_all_digits():
    mqtt = load_config(None, {"mqtt.id": 2, "mqtt.username": 1234}).mqtt
    assert (mqtt.id, mqtt.username) == ("2", "1234")


@pytest.mark.parametrize("content", [None, b"", b"me\nsecret\n", "secret".encode("utf-16")])
def test_an_unusable_password_file_is_named(publish, tmp_path, content):
    if content is not None:
        (tmp_path / "word").write_bytes(content)
    with pytest.raises(InputError, match=re.escape(str(tmp_path / "word"))):
        publish(username="me", password_file=tmp_path / "word")
