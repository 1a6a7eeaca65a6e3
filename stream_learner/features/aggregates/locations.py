"""Great-circle distances, and a key's distance and speed from its latest location."""

import math

import numpy as np

from stream_learner.features.aggregates.blocks import LOCATION_CODE, BlockType
from stream_learner.jit import compile_kernel, inline_function

EARTH_RADIUS_KM = 6371.0088
MIN_TRAVEL_MS = 1000  # so that simultaneous events have a finite speed
_HOUR_MS = 3_600_000
_HAS_LOCATION, _TIME, _LATITUDE, _LONGITUDE, _WIDTH = range(5)  # the state's columns


@compile_kernel
def compute_distances_km(coordinates: np.ndarray) -> np.ndarray:
    """Each row is two pairs of latitude and longitude, in degrees. An invalid location gives NaN."""
    distances = np.full(len(coordinates), np.nan)
    for index, row in enumerate(coordinates):
        if _is_location(row[0], row[1]) and _is_location(row[2], row[3]):
            distances[index] = _compute_distance_km(row[0], row[1], row[2], row[3])
    return distances


@inline_function
def _is_location(latitude: float, longitude: float) -> bool:
    """(0, 0) is not a location, because geocoders return it for an unknown address."""
    return abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude != 0 or longitude != 0)


@inline_function
def _compute_distance_km(
    latitude: float, longitude: float, other_latitude: float, other_longitude: float
) -> float:
    cosines = math.cos(math.radians(latitude)) * math.cos(math.radians(other_latitude))
    haversine = math.sin(math.radians(latitude - other_latitude) / 2) ** 2
    haversine += cosines * math.sin(math.radians(longitude - other_longitude) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(min(haversine, 1.0)))


@inline_function
def add_location(state: np.ndarray, time: int, latitude: float, longitude: float, output: np.ndarray) -> None:
    if not _is_location(latitude, longitude):
        return
    if state[_HAS_LOCATION]:
        output[0] = _compute_distance_km(latitude, longitude, state[_LATITUDE], state[_LONGITUDE])
        output[1] = output[0] * _HOUR_MS / max(abs(time - state[_TIME]), MIN_TRAVEL_MS)
    if not state[_HAS_LOCATION] or time >= state[_TIME]:
        state[_HAS_LOCATION], state[_TIME] = 1, time
        state[_LATITUDE], state[_LONGITUDE] = latitude, longitude


LOCATION = BlockType(LOCATION_CODE, lambda column, half_lives: ["distance_km", "speed_kmh"], lambda _: _WIDTH)
