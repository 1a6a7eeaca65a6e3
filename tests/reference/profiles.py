"""Computes a profile's features from their definitions, using the full history of events and labels."""

import math

HOUR_MS = 3_600_000


def compute_profile_features(event, earlier_events, name="card", half_lives=None):
    """`earlier_events` are the same key's events in arrival order, each with its current label as `y`."""
    now, features = event["t"], {}
    latest_time = max((earlier["t"] for earlier in earlier_events), default=now)
    read_time = latest_time + abs(now - latest_time)
    for suffix, half_life in (half_lives or {"1h": HOUR_MS, "1d": 24 * HOUR_MS}).items():
        weighted = [(0.5 ** ((read_time - earlier["t"]) / half_life), earlier) for earlier in earlier_events]
        amounts = [
            (weight, earlier["amount"]) for weight, earlier in weighted if earlier["amount"] is not None
        ]
        labels = [(weight, earlier["y"]) for weight, earlier in weighted if earlier["y"] is not None]
        features[f"count_{suffix}"] = sum(weight for weight, _ in weighted)
        features[f"positives_{suffix}"] = sum(weight for weight, y in labels if y)
        if labels:
            features[f"positive_rate_{suffix}"] = compute_weighted_mean(labels)
        if amounts:
            mean = features[f"amount_mean_{suffix}"] = compute_weighted_mean(amounts)
            if mean and event["amount"] is not None:
                features[f"amount_ratio_{suffix}"] = event["amount"] / mean
    positives, streak = [earlier for earlier in earlier_events if earlier["y"]], []
    for earlier in earlier_events:
        if earlier["y"] is not None:
            streak = [*streak, earlier] if earlier["y"] else []
    features["streak"] = len(streak)
    start_events = {"since_last": earlier_events, "since_positive": positives, "streak_age": streak}
    for feature, events in start_events.items():
        if times := [earlier["t"] for earlier in events]:
            features[feature] = abs(now - (min(times) if feature == "streak_age" else max(times))) / 1000
    return {f"{name}.{feature}": value for feature, value in features.items()}


def compute_weighted_mean(pairs):
    return math.fsum(weight * value for weight, value in pairs) / math.fsum(weight for weight, _ in pairs)


def compute_optional_features(event, earlier_events, half_lives):
    """Return the unprefixed features of `amount`'s history, the distinct `shop` values and the location."""
    latest_time = max((earlier["t"] for earlier in earlier_events), default=event["t"])
    earlier_events = sorted(earlier_events, key=lambda earlier: earlier["t"])
    features = _compute_history(event, [x for x in earlier_events if x["amount"] is not None], half_lives)
    shop_times = {earlier["shop"]: earlier["t"] for earlier in earlier_events if earlier["shop"] is not None}
    last_time = max(shop_times.values(), default=latest_time)
    read_time = last_time + abs(event["t"] - last_time)
    for suffix, half_life in half_lives.items():
        weights = [0.5 ** ((read_time - time) / half_life) for time in shop_times.values()]
        features[f"shop_distinct_{suffix}"] = math.fsum(weights)
    if event["shop"] is not None:
        features["shop_is_new"] = float(event["shop"] not in shop_times)
    if event["lat"] is not None and (located := [x for x in earlier_events if x["lat"] is not None]):
        distance = compute_distance_km(event["lat"], event["lon"], located[-1]["lat"], located[-1]["lon"])
        hours = max(abs(event["t"] - located[-1]["t"]), 1000) / HOUR_MS
        features |= {"distance_km": distance, "speed_kmh": distance / hours}
    return features


def compute_distance_km(*degrees):
    """Convert the chord between two points of a sphere to its arc."""
    points = [
        (
            math.cos(latitude) * math.cos(longitude),
            math.cos(latitude) * math.sin(longitude),
            math.sin(latitude),
        )
        for latitude, longitude in (map(math.radians, degrees[:2]), map(math.radians, degrees[2:]))
    ]
    return 2 * 6371.0088 * math.asin(math.dist(*points) / 2)


def _compute_history(event, earlier_events, half_lives):
    names = ["amount_previous", "amount_previous_2"]
    features = {name: earlier["amount"] for name, earlier in zip(names, earlier_events[::-1], strict=False)}
    if not (purchases := [earlier for earlier in earlier_events if earlier["amount"] >= 0]):
        return features
    read_time = earlier_events[-1]["t"] + abs(event["t"] - earlier_events[-1]["t"])
    amounts = {
        suffix: [
            (0.5 ** ((read_time - earlier["t"]) / half_life), earlier["amount"]) for earlier in purchases
        ]
        for suffix, half_life in half_lives.items()
    }
    pairs = amounts[max(half_lives, key=half_lives.get)]
    mean = compute_weighted_mean(pairs)
    deviation = compute_weighted_mean([(weight, (amount - mean) ** 2) for weight, amount in pairs]) ** 0.5
    for suffix in half_lives if mean else ():
        features[f"amount_peak_{suffix}"] = max(weight * amount for weight, amount in amounts[suffix]) / mean
    if event["amount"] is not None and deviation > 1e-6 * mean:
        features["amount_zscore"] = (event["amount"] - mean) / deviation
    if event["amount"] is not None and event["amount"] >= 0:
        log_mean = compute_weighted_mean([(weight, math.log1p(amount)) for weight, amount in pairs])
        features["amount_log_ratio"] = math.log1p(event["amount"]) - log_mean
    return features
