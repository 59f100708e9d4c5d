"""From the text of .proto files to descriptors, with Google's own compiler."""

import errno
import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path, PurePosixPath

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from granulo.pipeline.formats.schema import Schema, UnusableSchemaError

MAIN = "granulo-schema.proto"
COMPILE_SECONDS = 30
NAME_ERRORS = errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG
# A registry takes Confluent's own imports for granted, and doesn't serve them.
KNOWN = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": """syntax = "proto3";
        import public "confluent/type/decimal.proto";""",
    "confluent/type/variant.proto": """syntax = "proto3"; package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }""",
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3;
            repeated Rule rules = 4; }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
}
# Confluent writes a map as a list of entries with this option. protoc refuses that, so while it
# compiles, they are marked with an option that has no effect.
ENTRY_OPTION = re.compile(r"\boption\s+map_entry\s*=\s*true\s*;")
ENTRY_MARK = "deprecated_legacy_json_field_conflicts"
PUBLIC_IMPORT = re.compile(r'\bimport\s+public\s+("[^"]+")')


def compiled(schema: Schema, beside: Path | None = None) -> FileDescriptor:
    """`beside` is a folder to look for imports in."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, ready = Path(scratch), FileDescriptorSet()
        for name, text in (KNOWN | schema.imports | {MAIN: schema.text}).items():
            if file := _serialised(text):
                file.name = name
                _swap_option(file, "map_entry", ENTRY_MARK)
                ready.file.append(file)
            else:
                _write(folder / "texts", name, _repaired(text))
        found = _compile(folder, ready, beside)
    pool = DescriptorPool()
    try:
        for file in found.file:
            _swap_option(file, ENTRY_MARK, "map_entry")
            pool.Add(file)
    except TypeError as error:
        raise UnusableSchemaError(str(error)) from None
    return pool.FindFileByName(MAIN)


def spells_out_maps(text: str) -> bool:
    """Whether a map's entry is a message of its own there, and not implied by `map<>`."""
    return bool(ENTRY_OPTION.search(text) or _serialised(text))


def _repaired(text: str) -> str:
    """Without what a registry's parser allows, and protoc does not."""
    for name in PUBLIC_IMPORT.findall(text):
        text = re.sub(rf"\bimport\s+{re.escape(name)}\s*;", "", text)
    return ENTRY_OPTION.sub(f"option {ENTRY_MARK} = true;", text)


def _swap_option(file: FileDescriptorProto, old: str, new: str) -> None:
    for message in _all_messages(file.message_type):
        if getattr(message.options, old) and [f.name for f in message.field] == ["key", "value"]:
            message.options.ClearField(old)
            setattr(message.options, new, True)


def _all_messages(messages: Iterable[DescriptorProto]) -> Iterator[DescriptorProto]:
    for message in messages:
        yield message
        yield from _all_messages(message.nested_type)


def _serialised(text: str) -> FileDescriptorProto | None:
    """Some registries give a schema back as it was registered: compiled, in base64."""
    with suppress(ValueError, DecodeError):
        return FileDescriptorProto.FromString(b64decode(text, validate=True))
    return None


def _write(folder: Path, name: str, text: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\\" in name or ":" in name:
        raise UnusableSchemaError(f"it imports {name!r}, which is no relative path")
    try:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")
    except OSError as error:
        if error.errno not in NAME_ERRORS:
            raise
        raise UnusableSchemaError(f"it imports {name!r}, which can't be a file's name") from None


def _compile(folder: Path, ready: FileDescriptorSet, beside: Path | None) -> FileDescriptorSet:
    """In a process of its own, since the compiler prints its errors."""
    from google.type import date_pb2  # its folder has Google's common types

    (folder / "ready").write_bytes(ready.SerializeToString())
    paths = [folder / "texts", files("grpc_tools") / "_proto", Path(date_pb2.__file__).parents[2]]
    command = [
        sys.executable,
        "-m",
        "grpc_tools.protoc",
        "--include_imports",
        "--descriptor_set_out=out",
    ]
    command += [f"--proto_path={path}" for path in (*paths, *([beside] if beside else []))]
    command += ["--descriptor_set_in=ready"] if ready.file else []
    try:
        done = subprocess.run(
            [*command, MAIN], cwd=folder, capture_output=True, timeout=COMPILE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UnusableSchemaError(f"it takes over {COMPILE_SECONDS} s to compile") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").replace(str(folder), "").splitlines()
        raise UnusableSchemaError(f"it is not a Protobuf schema: {' '.join(lines[:2])}")
    return FileDescriptorSet.FromString((folder / "out").read_bytes())
