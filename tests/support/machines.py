"""A small factory: readings that climb before a machine fails, and a ticket for each failure."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

START, HOUR = datetime(2026, 1, 1), timedelta(hours=1)
TICKET_SETTINGS = """
labels = {horizon = "12h", default = "ok"}
label_fields = {entity = "machine", ts = "failed_at", class = "fail"}
"""


def factory(hours, machines=24):
    """The readings are in the order of time, and the tickets in that of the machines."""
    chance, readings, tickets = random.Random(1), [], []
    for number in range(machines):
        name, usual = f"M{number}", chance.gauss(65, 2)
        failures = [h + chance.choice([0, 0.4]) for h in range(20 + 7 * number, hours, 170)]
        tickets += [{"machine": name, "failed_at": START + h * HOUR} for h in failures]
        for hour in range(0, hours, 2):
            wear = sum(1 - (h - hour) / 24 for h in failures if 0 <= h - hour <= 12)
            temp, vibration = chance.gauss(usual + 12 * wear, 1), chance.gauss(3 + 2 * wear, 0.3)
            values = {"temp": round(temp, 2), "vibration": round(vibration, 2)}
            readings.append({"time": START + hour * HOUR, "machine": name, **values})
    return sorted(readings, key=lambda reading: reading["time"]), tickets


def is_failing(reading, tickets):
    own = (one["failed_at"] for one in tickets if one["machine"] == reading["machine"])
    return any(reading["time"] <= time <= reading["time"] + 12 * HOUR for time in own)


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return name
