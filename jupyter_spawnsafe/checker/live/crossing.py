"""The name under which `launchers` imports `Payload`."""

from jupyter_spawnsafe.checker.live.payload import Payload

Crossing = Payload
