"""From the entries of format 2's journal, which were decoded events as lines of JSON."""

import struct
from typing import Any

import msgspec

HEAD, IS_GRANT, IS_SHED = struct.Struct("<qIi"), 4, 8


def entries_from_2(lines: bytes) -> bytes:
    """Their documents are in Granulo's own form, whatever the settings."""
    entries, granted = [], 0
    for timestamp, horizon, item in msgspec.json.Decoder().decode_lines(lines):
        if horizon != granted:
            entries.append(HEAD.pack(granted := horizon, 0, IS_GRANT))
        if item is None:
            entries.append(HEAD.pack(0, 0, IS_SHED))
            continue
        parts = {part: item.get(part) for part in ("id", "label", "ts", "incumbent")}
        if item.get("names") is not None:
            parts["features"] = dict(zip(item["names"], map(_whole, item["values"]), strict=True))
        document = msgspec.msgpack.encode(parts | {"ts": _whole(parts["ts"])})
        entries += HEAD.pack(timestamp, len(document), 0), document
    return b"".join(entries)


def _whole(value: Any) -> Any:
    is_long = type(value) is int and not -(2**63) <= value < 2**64
    return msgspec.msgpack.Ext(1, str(value).encode()) if is_long else value
