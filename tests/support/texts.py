"""Streams of made-up messages, in which a few words tell the class."""

import random
from string import ascii_lowercase

CYRILLIC = "абвгдежзиклмнопрстуфхцчшэюя"
DEVANAGARI = "कखगघचछजटडतथदनपबमयरलवसहािीुूेो"
THAI = "กขคงจชซดตถทนบปผพฟมยรลวสหอาิีุู"
CHINESE = "".join(map(chr, range(0x4E00, 0x5200)))


def vocabulary(count, letters=ascii_lowercase, length=6):
    chance, words = random.Random(count), {}
    while len(words) < count:
        words["".join(chance.choices(letters, k=length))] = None
    return list(words)


def keywords(classes, **spelling):
    """Three for each class, and then the words that mean nothing."""
    words = vocabulary(3 * classes + 300, **spelling)
    return {f"c{n}": words[3 * n : 3 * n + 3] for n in range(classes)}, words[-300:]


def messages(count, classes=4, seed=0, form=" ".join, fillers=6, **spelling):
    chance, (telling, rest), events = random.Random(seed), keywords(classes, **spelling), []
    for number in range(count):
        label = chance.choice(list(telling))
        words = [chance.choice(telling[label]), *chance.choices(rest, k=fillers)]
        chance.shuffle(words)
        events.append({"id": number, "features": {"subject": form(words)}, "label": label})
    return events


def accuracy(driver, events, last=200):
    pairs = zip(driver.predictions[-last:], events[-last:], strict=True)
    return sum(own["prediction"] == event["label"] for own, event in pairs) / last
