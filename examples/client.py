"""Predict simulated payments and send their labels. Set STREAM_LEARNER_REDIS_URL to the service's Redis."""

import os
import random
from pathlib import Path

from stream_learner import Client

rng = random.Random(0)
with Client(os.environ["STREAM_LEARNER_REDIS_URL"]) as client:
    client.put_spec("example", Path(__file__).with_name("spec.toml"))
    for _ in range(200):
        payment = {"amount": round(rng.expovariate(1 / 300), 2), "country": rng.choice(["US", "FR"])}
        prediction = client.predict("example", payment, timeout=30)
        is_fraud = payment["amount"] > 500 and payment["country"] != "US"
        client.send("example", {"id": prediction["id"], "y": is_fraud})
    print(client.metrics("example")["served"])
