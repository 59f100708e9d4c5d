"""The faults. Each finds two workers serving, and leaves two running."""

import random
import re
from collections.abc import Callable
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from granulo.pipeline.kafka.cluster import Topics
from harness.faults.brokers import Brokers
from harness.faults.injection import CHECKPOINT_STAGES, RECOVERY_STAGES, Stage
from harness.faults.own_topics import OwnTopicsTraffic
from harness.faults.supervisor import Supervisor, Worker
from harness.faults.traffic import Traffic
from harness.reading import read_all

Fault = tuple[str, Callable[[], None]]

DEFAULT_MESSAGE_BYTES = "1048588"


class Faults:
    def __init__(
        self, supervisor: Supervisor, brokers: Brokers, traffic: Traffic, names: Topics, seed: int
    ) -> None:
        self._supervisor, self._brokers, self._traffic, self._names = (
            supervisor,
            brokers,
            traffic,
            names,
        )
        self._chance = random.Random(seed)

    def plan(self, count: int, only: str) -> list[Fault]:
        """Rounds of every fault in a seeded order. The slow ones come only in every third."""
        quick: list[Fault] = [
            ("kill at random", self.kill),
            ("kill both", self.kill_both),
            *((f"kill {_words(s)}", partial(self.kill_at, s)) for s in CHECKPOINT_STAGES),
            ("freeze at random", self.freeze),
            ("freeze in a checkpoint", self.freeze_in_checkpoint),
            ("a worker joins, and one leaves", self.join_and_leave),
            *((f"rebalance {_words(s)}", partial(self.rebalance_at, s)) for s in RECOVERY_STAGES),
            ("drop a fetch", self.drop_fetch),
            ("refuse predictions", partial(self.refuse, self._names.predictions)),
            ("refuse checkpoints", partial(self.refuse, self._names.changelog)),
        ]
        if isinstance(traffic := self._traffic, OwnTopicsTraffic):
            quick.append(("registry away", partial(self.take_registry_away, traffic, False)))
            quick.append(
                ("kill with the registry away", partial(self.take_registry_away, traffic, True))
            )
        slow: list[Fault] = [
            ("restart on a compacted changelog", self.restart_compacted),
            ("restart Kafka", self.restart_kafka),
        ]
        if len(self._brokers.nodes) > 2:
            slow.append(("lose a broker", self.lose_broker))
        quick, slow = ([f for f in kind if re.search(only, f[0])] for kind in (quick, slow))
        every = quick + slow
        faults: list[Fault] = []
        while every and len(faults) < count:
            for round_ in (every, quick, quick):
                faults += self._chance.sample(round_, len(round_))
        return faults[:count]

    def settle(self) -> None:
        self._supervisor.serve(list(self._traffic.sent))

    def kill(self) -> None:
        self._supervisor.pause(self._chance.random())
        self._supervisor.end(self._victim(), SIGKILL)
        self._supervisor.start()

    def kill_both(self) -> None:
        for worker in list(self._supervisor.workers):
            self._supervisor.pause(self._chance.random() / 2)
            self._supervisor.end(worker, SIGKILL)
        self._supervisor.start()
        self._supervisor.start()

    def kill_at(self, stage: Stage) -> None:
        self._supervisor.catch(self._victim(), stage, SIGKILL)
        self._supervisor.start()

    def freeze(self) -> None:
        self._supervisor.pause(self._chance.random())
        victim = self._victim()
        self._supervisor.workers.remove(victim)
        victim.send(SIGSTOP)
        self._wake_after_takeover(victim)

    def freeze_in_checkpoint(self) -> None:
        victim = self._victim()
        self._supervisor.catch(victim, self._chance.choice(CHECKPOINT_STAGES[:-1]), SIGSTOP)
        self._wake_after_takeover(victim)

    def join_and_leave(self) -> None:
        self._supervisor.start()
        self.settle()
        self._supervisor.end(self._victim(), SIGTERM)

    def rebalance_at(self, stage: Stage) -> None:
        leaver, newcomer = self._victim(), self._supervisor.start(trap=stage)
        self._supervisor.wait(lambda: not newcomer.controls.trap, stage.name)
        self._supervisor.end(leaver, SIGTERM)

    def drop_fetch(self) -> None:
        controls = self._victim().controls
        controls.drops = 1
        self._supervisor.wait(lambda: not controls.drops, "a fetch to be dropped")

    def take_registry_away(self, traffic: OwnTopicsTraffic, kills: bool) -> None:
        traffic.registry.stop()
        traffic.change_schema()
        if kills:
            self.kill()
        self._supervisor.pause(1 + 2 * self._chance.random())
        traffic.registry.start()

    def refuse(self, topic: str) -> None:
        exits, self._supervisor.may_exit = self._supervisor.exits, True
        self._brokers.configure(topic, {"max.message.bytes": "100"})
        self._supervisor.wait(lambda: self._supervisor.exits > exits, "a refused worker to exit")
        self._brokers.configure(topic, {"max.message.bytes": DEFAULT_MESSAGE_BYTES})
        self._supervisor.pause(1)  # until every broker knows, and the other worker has heard too

    def restart_compacted(self) -> None:
        def is_compacted() -> bool:
            kept = read_all(self._brokers.addresses, self._names.changelog, partition=0)
            offsets: list[int] = [record.offset for records in kept for record in records]
            return len(offsets) <= offsets[-1]

        self._supervisor.wait(is_compacted, "Kafka to compact the changelog")
        self.kill_both()

    def restart_kafka(self) -> None:
        self._supervisor.may_exit = True
        self._brokers.kill(self._brokers.nodes)
        self._brokers.start(self._brokers.nodes)

    def lose_broker(self) -> None:
        self._supervisor.may_exit = True
        lost = [self._chance.choice(self._brokers.nodes)]
        self._brokers.kill(lost)
        # Past what was in flight, so that the other two have had to serve every partition.
        self._supervisor.serve([offset + 500 for offset in self._traffic.sent])
        self._brokers.start(lost)

    def _victim(self) -> Worker:
        return self._chance.choice(self._supervisor.workers)

    def _wake_after_takeover(self, victim: Worker) -> None:
        self._supervisor.serve([offset + 1 for offset in self._traffic.sent])
        self._supervisor.pause(self._chance.random())
        victim.send(SIGCONT)
        self._supervisor.workers.append(victim)


def _words(stage: Stage) -> str:
    return stage.name.lower().replace("_", " ")
