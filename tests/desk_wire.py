"""An agent that speaks the bare protocol, one scripted message at a time."""

import json
import queue

import paho.mqtt.client as mqtt
from desk_harness import wait_for

from tickdesk.services.bus.address import Credentials
from tickdesk.services.bus.messages import PROTOCOL, Topics


class Wire:
    def __init__(self, run, name):
        credentials = Credentials.read(run)
        address = credentials.address_for(name)
        self.name, self.token, self.topics = name, credentials.token_for(name), Topics(address.desk)
        self.round, self.heard, self._welcomes = None, [], queue.SimpleQueue()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.username_pw_set(address.login(name), address.password)
        self.client.on_message = self._receive
        self.client.connect(address.host, address.port)
        self.client.subscribe([(self.topics.round, 1), (self.topics.welcome + name, 1)])
        self.client.loop_start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def send(self, topic, message):
        payload = message if isinstance(message, bytes) else json.dumps(message)
        self.client.publish(topic, payload, qos=1).wait_for_publish(60)

    def hello(self, **fields):
        def answer():
            hello = {"protocol": PROTOCOL, "token": self.token} | fields
            self.send(self.topics.hello + self.name, hello)
            try:
                return self._welcomes.get(timeout=0.5)
            except queue.Empty:
                return None

        self._welcomes = queue.SimpleQueue()
        return wait_for(answer)

    def order(self, tick, target, account=None, **fields):
        order = {"token": self.token, "tick": tick, "target": target} | fields
        self.send(self.topics.order + (account or self.name), order)

    def wait_round(self, tick):
        return wait_for(lambda: self.round and self.round["tick"] >= tick and self.round)

    def _receive(self, _client, _data, message):
        self.heard.append(message.topic)
        if message.topic == self.topics.round:
            self.round = json.loads(message.payload)
        elif message.topic == self.topics.welcome + self.name:
            self._welcomes.put(json.loads(message.payload))
