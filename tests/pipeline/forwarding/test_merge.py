from granulo.pipeline.forwarding.merge import Queue, take_in_order
from granulo.pipeline.inputs.records import Record, Records


def queue(name, times, has_more=False):
    filled = Queue(name, 0, is_label=name == "L")
    filled.fill(
        Records.of(Record(at, None, f"{name}{at}".encode(), t) for at, t in enumerate(times))
    )
    filled.has_more = has_more
    return filled


def taken(*queues):
    records = take_in_order(queues)
    names = [f"{record.source.topic}{record.source.offset}" for record in records]
    assert [record.value.decode() for record in records] == names
    return names


def test_a_label_never_passes_events_that_are_still_on_the_broker():
    events, labels = queue("E", [10, 20], has_more=True), queue("L", [10, 15, 90])
    assert taken(labels, events) == ["E0", "L0", "L1", "E1"]
    assert taken(labels, events) == []
    events.has_more = False
    assert taken(labels, events) == ["L2"]


def test_a_wild_time_holds_nothing_up_and_a_partition_keeps_its_order():
    events, labels = queue("E", [10, 2**60, 30, 50]), queue("L", [20, 2**60, 0, 40])
    assert taken(events, labels) == ["E0", "L0", "L1", "L2", "E1", "E2", "L3", "E3"]
