"""A relay in front of Mosquitto that adds what other brokers do, and MQTT 5 allows."""

import socket
import threading
import time
from contextlib import suppress

from tests.edge.outputs.broker import HOST

PUBLISH, PUBACK, SUBSCRIBE, SUBACK = 3, 4, 8, 9
RECEIVE_MAXIMUM_EXCEEDED = bytes([0xE0, 1, 0x93])


def packets(sock):
    """Each packet's type, bytes and body."""
    with sock.makefile("rb") as stream:
        while len(head := stream.read(2)) == 2:
            while head[-1] & 0x80:
                head += stream.read(1) or b"\0"
            body = stream.read(sum((byte & 0x7F) << 7 * n for n, byte in enumerate(head[1:])))
            yield head[0] >> 4, head + body, body


def suback_for(body):
    rest, topics = body[3:], 0
    while rest:
        rest, topics = rest[3 + int.from_bytes(rest[:2], "big") :], topics + 1
    return bytes([SUBACK << 4, 3 + topics]) + body[:2] + bytes(1 + topics)


def send(sock, packet, delay_s=0.0):
    if delay_s:
        threading.Timer(delay_s, send, [sock, packet]).start()
    else:
        with suppress(OSError):
            sock.sendall(packet)


class Relay:
    """Like HiveMQ, it disconnects a client with over `receive_maximum` messages unacknowledged.

    Like EMQX, it acknowledges a subscription at once. It looks retained messages up
    `look_up_after_s` later, and delivers them `deliver_after_s` after that.
    """

    def __init__(self, broker, receive_maximum=65_535, look_up_after_s=0.0, deliver_after_s=0.0):
        self.disconnections = self.most_in_flight = 0
        self._broker, self._limit = broker, receive_maximum
        self._look_up_s, self._deliver_s = look_up_after_s, deliver_after_s
        self._server = socket.create_server((HOST, 0))
        self.url = f"mqtt://{HOST}:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._server.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        in_flight = []
        with client, socket.create_connection((HOST, self._broker.port)) as broker:
            answers = threading.Thread(target=self._answer, args=[broker, client, in_flight])
            answers.start()
            with suppress(OSError):
                self._forward(client, broker, in_flight)
            with suppress(OSError):
                broker.shutdown(socket.SHUT_RDWR)
            answers.join()

    def _forward(self, client, broker, in_flight):
        for kind, packet, body in packets(client):
            if kind == PUBLISH and packet[0] & 0b110:
                in_flight.append(packet)
                self.most_in_flight = max(self.most_in_flight, len(in_flight))
                if len(in_flight) > self._limit:
                    self.disconnections += 1
                    client.sendall(RECEIVE_MAXIMUM_EXCEEDED)
                    return
            if kind == SUBSCRIBE:
                client.sendall(suback_for(body))
            send(broker, packet, self._look_up_s * (kind == SUBSCRIBE))

    def _answer(self, broker, client, in_flight):
        with suppress(OSError):
            for kind, packet, _ in packets(broker):
                if kind == PUBACK:
                    time.sleep(0.005)  # A network's delay, during which the client sends more.
                    in_flight.pop()
                if kind != SUBACK:
                    send(client, packet, self._deliver_s * (kind == PUBLISH and packet[0] & 1))
