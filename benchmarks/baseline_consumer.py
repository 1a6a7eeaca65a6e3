"""The worker's baseline: a hand-written Redis consumer with a River model. A crash loses all its state."""

import json
from typing import Any

import redis
from river import linear_model


def consume_messages(redis_url: str, key: str, message_count: int) -> None:
    client: Any = redis.Redis.from_url(redis_url, protocol=2)
    client.xgroup_create(key, "group", "0")
    model, pending_features = linear_model.LogisticRegression(), {}
    while message_count:
        ((_, entries),) = client.xreadgroup("group", "consumer", {key: ">"}, count=1000)
        pipeline = client.pipeline(transaction=False)
        for _, fields in entries:
            message = json.loads(fields[b"data"])
            if "x" in message:
                pending_features[message["id"]] = message["x"]
                prediction = int(model.predict_one(message["x"]))
                pipeline.xadd("predictions", {"id": message["id"], "prediction": prediction})
            else:
                model.learn_one(pending_features.pop(message["id"]), message["y"])
        pipeline.xack(key, "group", *(entry_id for entry_id, _ in entries))
        pipeline.execute()
        message_count -= len(entries)
    assert not pending_features
