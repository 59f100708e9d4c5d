"""Card payments, of which a few are frauds.

Half of the frauds are always by stolen cards. The other half follow one scheme for a period, and
then the next. Honest payments never change, and some of them look like each kind of fraud.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from granulo.models.arrays import Floats
from granulo.pipeline.inputs.meanings import DAY
from granulo.producers.packed import Packed, maps, stacked
from granulo.producers.synthetic.generator import Draw, Events, Periodic, Steps

START = 1_767_225_600  # 2026-01-01, UTC
SCHEMES = "card testing", "crooked merchants", "gift cards"  # they take turns
KINDS = range(4)  # of fraud: those schemes, and stolen cards
CROOKED, STOLEN = 1, 3
TRADES = "groceries", "restaurants", "fuel", "clothes", "electronics", "gift cards"
PRICES = np.array([1.0, 0.7, 1.2, 1.5, 3.0, 1.2])  # by trade, as a factor on a card's usual amount
ONLINE_SHARES = np.array([0.1, 0.2, 0.0, 0.5, 0.6, 0.5])
SMALL_SHARE = 0.04  # of honest payments, such as for parking or an app
NEAR_SHARE, NEAR_MERCHANTS = 0.8, 12  # a card mostly pays the same few merchants
CARDS_A_DAY, MERCHANTS_A_WEEK = 4, 3  # that are in the wrong hands, for each kind of fraud


class Payments(Periodic):
    """Card payments with times and merchants. Half of the fraud changes after each period."""

    period: Events = 40_000
    per_day: int = Field(default=2000, ge=1, le=10**9)
    cards: int = Field(default=1000, ge=1, le=10**7)
    merchants: int = Field(default=120, ge=len(TRADES), le=10**7)
    fraud: float = Field(default=0.02, ge=0, le=1)  # its share of the payments

    def scheme_at(self, event: int) -> str:
        return SCHEMES[(event - 1) // self.period % len(SCHEMES)]

    def draw(self, random: np.random.Generator, steps: Steps) -> Draw:
        size, days = len(steps), (steps - 1) // self.per_day
        is_fraud = random.random(size) < self.fraud
        kinds = np.where(random.random(size) < 0.5, STOLEN, self.eras(steps) % len(SCHEMES))
        testing, crooked, gifts, stolen = (is_fraud & (kinds == kind) for kind in KINDS)

        cards = random.integers(self.cards, size=size)
        misused = testing | gifts | stolen
        cards[misused] = self._taken(random, (4 * days + kinds)[misused], CARDS_A_DAY) % self.cards

        merchants = random.integers(self.merchants, size=size)
        near = (
            self._habits.home[cards] + random.integers(NEAR_MERCHANTS, size=size)
        ) % self.merchants
        merchants = np.where(~is_fraud & (random.random(size) < NEAR_SHARE), near, merchants)
        weeks = 4 * (days[crooked] // 7) + CROOKED
        merchants[crooked] = self._taken(random, weeks, MERCHANTS_A_WEEK) % self.merchants
        sellers = np.arange(TRADES.index("gift cards"), self.merchants, len(TRADES))
        merchants[gifts] = random.choice(sellers, gifts.sum())

        trades = merchants % len(TRADES)
        is_online = testing | gifts | (random.random(size) < ONLINE_SHARES[trades])
        amounts = self._habits.amount[cards] * PRICES[trades] * random.lognormal(0, 0.5, size)
        amounts[stolen] *= random.uniform(2, 8, stolen.sum())
        amounts[gifts] = random.lognormal(np.log(150), 0.3, gifts.sum())
        is_small = testing | (~is_fraud & (random.random(size) < SMALL_SHARE))
        amounts[is_small] = random.uniform(0.5, 4, is_small.sum())

        # Time passes more quickly between payments at night.
        turns = 2 * np.pi * (steps - 1) / self.per_day
        times = START + DAY * (turns + 0.7 * np.sin(turns)) / (2 * np.pi)
        columns = times.round(), cards, merchants, is_online, amounts.round(2)
        return np.column_stack(columns), is_fraud.astype(np.int64)

    def parts(self, features: Floats, classes: Steps) -> dict[str, Any]:
        cards, merchants, is_online = features[:, 1:4].T.astype(np.int64)
        columns = {
            "card": Packed.numerals(cards + 1, b"c"),
            "merchant": Packed.numerals(merchants + 1, b"m"),
            "trade": Packed.of(TRADES)[merchants % len(TRADES)],
            "channel": Packed.of(["shop", "online"])[is_online],
            "amount": Packed.numbers(features[:, 4]),
        }
        return {
            "ts": Packed.numbers(features[:, 0]),
            "features": maps(list(columns), stacked(list(columns.values()))),
            "label": Packed.of(["ok", "fraud"])[classes],
        }

    @cached_property
    def _habits(self) -> "_Habits":
        fixed = self.fixed_random()
        amounts = fixed.lognormal(np.log(30), 0.6, self.cards)
        return _Habits(amounts, fixed.integers(self.merchants, size=self.cards))

    def _taken(self, random: np.random.Generator, spells: Steps, count: int) -> Steps:
        """Choose one of a few large numbers, which are the same throughout a spell."""
        taken = random.integers(count, size=len(spells))
        for spell in np.unique(spells):
            own = self.fixed_random(1 + spell).integers(2**62, size=count)
            taken[spells == spell] = own[taken[spells == spell]]
        return taken


class _Habits(NamedTuple):
    """By card."""

    amount: Floats  # that is usual for it
    home: Steps  # the first of its merchants
