"""A proxy on loopback that puts the documented rules of Event Hubs before a local broker."""

import asyncio
import struct
import threading
import time
from contextlib import contextmanager, suppress
from io import BytesIO

from aiokafka.protocol.produce import ProduceRequest_v7, ProduceResponse_v7

from harness.processes import free_port

MOST_REQUEST_BYTES = 1_046_528
PRODUCE, CODEC_AT, CRC_AT = 0, 22, 17
CORRUPT, UNSUPPORTED_FOR_MESSAGE_FORMAT = 2, 43


class Gateway:
    def __init__(self, broker, codecs):
        self.port, self._broker_port = free_port(), int(broker.rpartition(":")[2])
        self.address = f"127.0.0.1:{self.port}"
        self.largest_request = 0
        self._codecs = codecs  # that it takes, by number
        self._used_at = {}  # by open connection

    def longest_idle(self):
        """In seconds, of the connections that are open."""
        return time.monotonic() - min(list(self._used_at.values()))

    async def connect(self, reader, writer):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._broker_port)
        produces = set()  # by their correlation ids

        async def pass_on(source, target, change):
            with suppress(asyncio.IncompleteReadError, OSError):
                while True:
                    size = int.from_bytes(await source.readexactly(4))
                    message = change(await source.readexactly(size), produces)
                    self._used_at[writer] = time.monotonic()
                    target.write(len(message).to_bytes(4) + message)
            target.close()

        await asyncio.gather(
            pass_on(reader, to_broker, self._request), pass_on(from_broker, writer, self._response)
        )
        self._used_at.pop(writer, None)

    def _request(self, message, produces):
        """A batch with another codec is damaged, so that the broker refuses that one alone."""
        self.largest_request = max(self.largest_request, len(message))
        if len(message) > MOST_REQUEST_BYTES:
            raise ConnectionError
        kind, version, correlation, client_size = struct.unpack_from(">hhih", message)
        if (kind, version) == (PRODUCE, 7):  # as aiokafka sends it
            produces.add(correlation)
            for _, batches in ProduceRequest_v7.decode(message[10 + client_size :]).topics:
                for _, batch in batches:
                    if batch[CODEC_AT] & 7 not in self._codecs:
                        message = message.replace(batch, batch[:CRC_AT] + b"bad!" + batch[21:])
        return message

    def _response(self, message, produces):
        if int.from_bytes(message[:4]) not in produces:
            broker, own = (port.to_bytes(4) for port in (self._broker_port, self.port))
            return message.replace(b"127.0.0.1" + broker, b"127.0.0.1" + own)
        answer = ProduceResponse_v7.decode(BytesIO(message[4:]))
        for _, results in answer.topics:
            results[:] = [
                (number, UNSUPPORTED_FOR_MESSAGE_FORMAT if error == CORRUPT else error, *more)
                for number, error, *more in results
            ]
        return message[:4] + answer.encode()


@contextmanager
def event_hubs(broker, codecs):
    gateway, stopping = Gateway(broker, codecs), threading.Event()
    listening = threading.Event()

    async def serve():
        async with await asyncio.start_server(gateway.connect, "127.0.0.1", gateway.port):
            listening.set()
            await asyncio.to_thread(stopping.wait)

    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    assert listening.wait(10)
    try:
        yield gateway
    finally:
        stopping.set()
