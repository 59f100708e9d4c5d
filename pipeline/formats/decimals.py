"""Decimals as Avro, Protobuf and Kafka Connect carry them: a whole number's bytes, and a scale."""

from decimal import Decimal

MOST_DECIMAL_BYTES = 64  # a long one takes quadratic time


def scaled(whole: bytes, scale: int) -> float | None:
    if len(whole) > MOST_DECIMAL_BYTES or abs(scale) > 2 * MOST_DECIMAL_BYTES:
        return None
    number = int.from_bytes(whole, signed=True)
    return float(Decimal(number).scaleb(-scale)) if scale else number  # a whole one may be an id
