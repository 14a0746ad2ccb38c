"""Writes the made-up data of the web_errors, revenue_by_region and active_users examples. It is always the same."""

import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 3, 1, tzinfo=UTC)
REGIONS = {"S01": "North", "S02": "North", "S03": "South", "S04": "South", "S05": "West"}
PRICES = {"bread": "3.20", "cocoa": "4.25", "honey": "6.50", "tea": "2.40"}


def moments(chance, count, start, length):
    return sorted(start + timedelta(seconds=chance.randrange(int(length.total_seconds()))) for _ in range(count))


def web_log(chance):
    """As nginx writes it, with each request's seconds at the end. The second hour goes badly."""
    for time in moments(chance, 120, START + timedelta(hours=9), timedelta(hours=3)):
        trouble = time.hour == 10
        status = chance.choices([200, 404, 502], [20, 2, 8 if trouble else 1])[0]
        seconds = chance.lognormvariate(-1 if trouble else -2.5, 0.7)
        yield (
            f"192.0.2.{chance.randrange(1, 30)} - - [{time:%d/%b/%Y:%H:%M:%S %z}] "
            f'"GET {chance.choice(["/", "/cart", "/search"])} HTTP/1.1" {status} {chance.randrange(200, 9000)} '
            f'"-" "Mozilla/5.0" {seconds:.3f}'
        )


def sales(chance, month):
    yield "day,shop,product,price,quantity"
    for time in moments(chance, 40, START.replace(month=month), timedelta(days=28)):
        product = chance.choice(list(PRICES))
        yield f"{time:%Y-%m-%d},{chance.choice(list(REGIONS))},{product},{PRICES[product]},{chance.randint(1, 9)}"


def events(chance):
    for time in moments(chance, 90, START, timedelta(days=3)):
        user = chance.randint(1, 25)
        event = {
            "time": f"{time:%Y-%m-%dT%H:%M:%SZ}",
            "type": chance.choices(["view", "purchase", "ping"], [6, 1, 2])[0],
            "user": {"id": f"u{user:02}", "plan": "free" if user % 3 else "pro"},
        }
        yield json.dumps(event | ({"amount": chance.randrange(500, 5000) / 100} if event["type"] == "purchase" else {}))


def write(folder):
    chance = random.Random(2026)
    files = {
        "web_errors/access.log": web_log(chance),
        "revenue_by_region/month=2026-03/sales.csv": sales(chance, 3),
        "revenue_by_region/month=2026-04/sales.csv": sales(chance, 4),
        "shops.csv": ["shop,region", *map(",".join, REGIONS.items())],
        "active_users/events.jsonl": events(chance),
    }
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    write(Path(__file__).parent)
