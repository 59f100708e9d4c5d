"""The checkpoint layout, on a dict in place of the compacted log."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.storage.checkpoints import (
    CHUNK_BYTES,
    Checkpoint,
    Parts,
    load_checkpoint,
)
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.writer import CheckpointWriter

A, B = ("a", "main"), ("b/with/slashes", "main")


def take_over(table, token):
    return CheckpointWriter(
        0, token, table, load_checkpoint(table) or Checkpoint(0, "topic", Parts({}))
    )


def writes(writer, changes, offset):
    return [write for round_ in writer.plan(changes, offset) for write in round_.items()]


def apply(table, some_writes):
    for key, value in some_writes:
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value


def test_a_large_part_is_cut_into_chunks_and_only_changed_ones_are_written():
    table, content = {}, random.Random(0).randbytes(10 * CHUNK_BYTES + 5)
    writer = take_over(table, "x")
    apply(table, writes(writer, {A: content, B: b"b"}, 1))
    assert max(map(len, table.values())) == CHUNK_BYTES

    second = writes(writer, {A: content[:-1] + b"!"}, 2)
    apply(table, second)
    assert sum(len(value) for _, value in second) < 1000
    assert load_checkpoint(table) == (2, "topic", {A: content[:-1] + b"!", B: b"b"}, 0)


def test_keys_do_not_pile_up():
    table = {}
    for owner in range(5):
        writer = take_over(table, str(owner))
        for offset in range(10):
            page, old_page = ("a", f"waiting{offset}"), ("a", f"waiting{(offset - 1) % 10}")
            planned = writes(writer, {A: bytes([offset]), page: b"page", old_page: None}, offset)
            assert planned[-1][1] is not None
            apply(table, planned)
    assert len(table) == 6  # two slots each for the stream and the index, a page and the manifest


@pytest.mark.parametrize("damage", [b"", b"other"])
def test_a_missing_or_damaged_chunk_is_an_error_and_never_a_fresh_start(damage):
    table = {}
    apply(table, writes(take_over(table, "x"), {A: b"model"}, 1))
    table = {key: damage if value == b"model" else value for key, value in table.items()}
    with pytest.raises(UnreadableStateError, match="missing or damaged"):
        load_checkpoint(table)


def test_chunks_that_have_lost_their_manifest_are_an_error_and_never_a_fresh_start():
    table = {}
    apply(table, writes(take_over(table, "x"), {A: b"model"}, 1))
    with pytest.raises(UnreadableStateError, match="but no manifest"):
        load_checkpoint({key: value for key, value in table.items() if "manifest" not in key})


@pytest.mark.parametrize("landed", [1, 2, 3])
def test_a_crash_within_a_partitions_first_checkpoint_leaves_its_starting_point(landed):
    table = {}
    apply(table, writes(take_over(table, "x"), {A: b"model"}, 9)[:landed])
    assert load_checkpoint(table) == (0, "topic", {}, 0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7)), max_size=40))
def test_crashes_and_stalled_owners_always_leave_a_whole_checkpoint(steps):
    """Owners take turns at random, each making only a few of its writes before the next."""

    def state_at(offset):
        return {A: b"a%d" % offset, B: b"b%d" % (offset // 3)}

    table, owners, has_landed = {}, {}, False
    for token, (owner, count) in enumerate(steps):
        if count == 0 or owner not in owners:
            loaded = load_checkpoint(table)
            owners[owner] = [take_over(table, str(token)), loaded.offset if loaded else 0, []]
        writer, offset, queued = owners[owner]
        if not queued:
            owners[owner][1] = offset + 1
            queued += writes(writer, state_at(offset + 1), offset + 1)
        apply(table, queued[:count])
        del queued[:count]

        checkpoint = load_checkpoint(table)
        assert checkpoint or not has_landed
        if checkpoint and checkpoint.offset:
            has_landed = True
            assert checkpoint.parts == state_at(checkpoint.offset)


EDITS = st.tuples(st.integers(0, 90_000), st.integers(0, 50_000), st.integers(-40, 40))


@settings(max_examples=40)
@given(st.lists(st.tuples(EDITS, st.integers(0, 8)), max_size=10))
def test_a_part_survives_any_edits_and_crashes(steps):
    chance, table = random.Random(0), {}
    stored, writer = chance.randbytes(80_000), take_over(table, "first")
    apply(table, writes(writer, {A: stored}, 0))
    for offset, ((start, length, growth), landed) in enumerate(steps, start=1):
        content = (
            stored[:start] + chance.randbytes(max(length + growth, 0)) + stored[start + length :]
        )
        planned = writes(writer, {A: content}, offset)
        apply(table, planned[:landed])
        checkpoint = load_checkpoint(table)
        stored = content if checkpoint.offset == offset else stored
        assert checkpoint.parts == {A: stored}
        if landed < len(planned):
            writer = take_over(table, str(offset))
    apply(table, writes(writer, {A: None}, 99))
    assert load_checkpoint(table).parts == {}
