"""Avro, Protobuf and a registry's prefix. Records come out as dicts, lists, text and numbers."""
