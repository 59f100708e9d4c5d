"""Write a made-up factory's readings and repair tickets: 30 past days, and 5 new ones."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

START, MACHINES, PAST_HOURS, ALL_HOURS = datetime(2026, 1, 1), 24, 30 * 24, 35 * 24
WARNING_HOURS = 12  # a machine runs hot and shakes for this long before it fails

chance = random.Random(0)
usual_temps = [chance.gauss(65, 4) for _ in range(MACHINES)]
next_failures = [chance.randint(20, 200) for _ in range(MACHINES)]

for prefix, hours in ("", range(PAST_HOURS)), ("new-", range(PAST_HOURS, ALL_HOURS)):
    with (
        Path(f"{prefix}readings.csv").open("w", newline="") as readings_file,
        Path(f"{prefix}tickets.csv").open("w", newline="") as tickets_file,
    ):
        readings, tickets = csv.writer(readings_file), csv.writer(tickets_file)
        readings.writerow(["id", "time", "machine", "temp", "vibration"])
        tickets.writerow(["machine", "failed_at"])
        for hour in hours:
            time = START + timedelta(hours=hour)
            for number in range(MACHINES):
                name, hours_left = f"M{number}", next_failures[number] - hour
                wear = 1 - hours_left / 20 if hours_left < WARNING_HOURS else 0
                temp = chance.gauss(usual_temps[number] + 8 * wear, 1.5)
                vibration = chance.gauss(3 + wear, 0.4)
                readings.writerow([f"{name}-{hour}", time, name, f"{temp:.1f}", f"{vibration:.2f}"])
                if hours_left == 0:
                    tickets.writerow([name, time + timedelta(minutes=20)])
                    next_failures[number] += chance.randint(120, 300)
