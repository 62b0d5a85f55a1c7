"""What a device sends. docs/split.md describes the bytes."""

import math
import re
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from zoo.errors import ZooError

VERSION = 1
TOP = 255
"""Features lie between 0 and this."""
_MAGIC = b"ZS"
_HEADER = struct.Struct("<2sB8sff")


def check_token(token: str | None) -> None:
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise ZooError("expected a token of at least 16 ASCII characters, with no spaces or line breaks")


@dataclass(frozen=True)
class Codec:
    shape: tuple[int, int, int]
    bits: int
    bundle_id: bytes = bytes(8)

    @property
    def longest(self) -> int:
        """The limit on a message's size. It leaves room for any sane deflate coder on data that does not shrink."""
        return _HEADER.size + self._packed_size * 9 // 8 + 64

    def encode(self, features: np.ndarray) -> bytes:
        values = features.astype("float32").transpose(2, 0, 1).ravel()
        low, high = values.min(), values.max()
        levels = np.round((values - low) / ((high - low) / (2**self.bits - 1) or 1)).astype("uint8")
        rows = np.pad(levels, (0, -len(levels) % len(self._shifts))).reshape(-1, len(self._shifts))
        packed = (rows << self._shifts).sum(axis=1, dtype="uint8").tobytes()
        # Features seldom repeat, so looking for matches mostly makes the stream longer.
        coders = (zlib.compressobj(9, strategy=strategy) for strategy in (zlib.Z_HUFFMAN_ONLY, zlib.Z_DEFAULT_STRATEGY))
        stream = min((coder.compress(packed) + coder.flush() for coder in coders), key=len)
        return _HEADER.pack(_MAGIC, VERSION, self.bundle_id, low, high) + stream

    def decode(self, message: bytes) -> np.ndarray:
        """The features, or an error that names the cause. It never inflates more than the known size."""
        low, high = self._range(message)
        inflater = zlib.decompressobj()
        try:
            packed = inflater.decompress(message[_HEADER.size :], self._packed_size + 1)
        except zlib.error as error:
            raise ZooError("the message is damaged") from error
        if len(packed) > self._packed_size or inflater.unused_data:
            raise ZooError("the message is oversized: it holds more than this bundle's features")
        if len(packed) < self._packed_size or not inflater.eof:
            raise ZooError("the message is truncated")
        top, (height, width, channels) = 2**self.bits - 1, self.shape
        levels = (np.frombuffer(packed, "uint8")[:, None] >> self._shifts & top).ravel()[: math.prod(self.shape)]
        return (
            (low + levels.astype("float32") * ((high - low) / top)).reshape(channels, height, width).transpose(1, 2, 0)
        )

    def _range(self, message: bytes) -> tuple[float, float]:
        if not _MAGIC.startswith(message[:2]):
            raise ZooError("it is not a message of features: photos go through the bundle's device half")
        if len(message) < _HEADER.size:
            raise ZooError("the message is truncated")
        _, version, bundle_id, low, high = _HEADER.unpack_from(message)
        if version != VERSION:
            raise ZooError(f"the message has wire version {version}, and this server reads version {VERSION}")
        if bundle_id != self.bundle_id:
            raise ZooError("the message is from another bundle than the server's")
        if len(message) > self.longest:
            raise ZooError(f"the message is oversized: the limit is {self.longest} bytes")
        if not 0 <= low <= high <= TOP:
            raise ZooError(f"the message is damaged: its range is not within 0 to {TOP}")
        return low, high

    @property
    def _shifts(self) -> np.ndarray:
        return np.arange(8 // self.bits, dtype="uint8") * self.bits

    @property
    def _packed_size(self) -> int:
        return -(-math.prod(self.shape) // len(self._shifts))
