"""The ways in which a run's labels come. Settings are for all streams, so a run has one."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import orjson

WAIT_SECONDS = 300  # of the events' own time; that spans several checkpoints
HORIZON_SECONDS, TICKET_SHARE, UNKNOWN_SHARE = 60, 0.02, 0.1
UNKNOWN = "blocked"
# The budget is a little short of the wait, so that events are thinned too.
COMMON = (
    f"labels.wait={WAIT_SECONDS}s",
    f"labels.unknown={UNKNOWN}",
    f"budgets.waiting_events={WAIT_SECONDS - 25}",
)
TICKETS = "label_fields.entity=card", f"labels.horizon={HORIZON_SECONDS}s"
BLOCKS = "decision.class=c", "decision.blocks=true"
KINDS = {
    "default": ("labels.default=a", *BLOCKS),
    "accepted": ("labels.accept_predictions=true",),
    "prompt": BLOCKS,  # silence teaches nothing, so labels are learned as they come
    "tickets": ("labels.default=a", *BLOCKS),  # and no labels by id
}


class Labels(NamedTuple):
    """It holds one of the kinds, and whether labels have a topic of their own.

    Such a topic has either ids or tickets. With ids it has no unknown label, so that each of its
    records has exactly one outcome to count. Some events then bring that label themselves.
    """

    kind: str = "default"
    own_topics: bool = False

    @property
    def has_tickets(self) -> bool:
        return self.kind == "tickets" or not self.own_topics

    @property
    def settings(self) -> tuple[str, ...]:
        return COMMON + KINDS[self.kind] + TICKETS * self.has_tickets

    @property
    def outcomes(self) -> tuple[str, ...]:
        """Those that any run must reach."""
        silence = ("defaulted",) * (self.kind != "prompt")
        return "joined", *silence, "corrected", "unknown", "expired"

    def added_to(
        self, values: Iterator[bytes | None], chance: random.Random
    ) -> Iterator[bytes | None]:
        """Add unknown outcomes, and tickets that are early, late or sent twice."""
        late, number = defaultdict[int, list[dict[str, object]]](list), 0
        for value in values:
            if not (value and value.startswith((b'{"id"', b'{"ts"'))):
                yield value
                continue
            if "features" not in (event := orjson.loads(value)):
                yield from [value] * (self.kind != "tickets")
                continue
            number += 1
            if "label" not in event and chance.random() < UNKNOWN_SHARE:
                if self.own_topics:  # with no id, so that it can't pass for a label if it is resent
                    event["label"] = UNKNOWN
                    event.pop("id", None)
                elif self.kind != "tickets":
                    late[number + chance.randrange(50)] += [{"id": event["id"], "label": UNKNOWN}]
            if self.has_tickets and chance.random() < TICKET_SHARE:
                time, label = chance.randrange(HORIZON_SECONDS), chance.choice([*"bcc", UNKNOWN])
                ticket = {"ts": event["ts"] + time, "entity": event["features"]["card"]}
                delays = 0, *(chance.randrange(WAIT_SECONDS * 4 // 3) for _ in range(2))
                for delay in chance.sample(delays, chance.choice([1, 1, 2])):
                    late[number + delay].append(ticket | {"label": label})
            if self.kind == "tickets" and chance.random() < 0.5:
                event.pop("id", None)
            yield from map(orjson.dumps, (event, *late.pop(number, ())))
