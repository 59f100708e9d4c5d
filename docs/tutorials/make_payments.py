"""Write payments.csv and chargebacks.csv, with six months of made-up card payments."""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

START, DAYS, PAYMENTS_A_DAY = datetime(2026, 1, 1), 180, 150
NEW_TRICK_DAY = 60  # from then on, thieves also buy gift cards, which the old model never saw

chance = random.Random(0)
usual_amounts = {f"c{number}": chance.lognormvariate(3.3, 0.6) for number in range(300)}
cards = list(usual_amounts)
end = START + timedelta(days=DAYS)

with (
    Path("payments.csv").open("w", newline="") as payments_file,
    Path("chargebacks.csv").open("w", newline="") as chargebacks_file,
):
    payments, chargebacks = csv.writer(payments_file), csv.writer(chargebacks_file)
    payments.writerow(["id", "time", "card", "shop", "amount", "old_score"])
    chargebacks.writerow(["id", "reported_at"])
    for number in range(DAYS * PAYMENTS_A_DAY):
        day = number / PAYMENTS_A_DAY
        time = START + timedelta(days=day)
        card = chance.choice(cards)
        shop = chance.choices(["food", "fuel", "clothes", "gift-cards"], [50, 25, 24, 1])[0]
        amount = usual_amounts[card] * chance.lognormvariate(0, 0.35)
        if is_fraud := chance.random() < 0.03:
            if day >= NEW_TRICK_DAY and chance.random() < 0.6:
                shop = "gift-cards"
            else:
                amount *= chance.uniform(2, 8)
        old_score = min(0.9, (amount / 250) ** 2)
        payments.writerow([f"t{number}", time, card, shop, f"{amount:.2f}", f"{old_score:.4f}"])
        reported_at = time + timedelta(hours=chance.randint(24, 13 * 24))
        if is_fraud and reported_at < end:
            chargebacks.writerow([f"t{number}", reported_at])
