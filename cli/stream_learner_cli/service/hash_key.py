"""Registers the service's hash key, before any client can create another."""

import logging

from stream_learner.errors import StateError
from stream_learner.privacy.hash_key import KeyReference
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.settings import Settings
from stream_learner_cli.service.data_dir import DataDirectory

logger = logging.getLogger(__name__)


def register_hash_key(connection: RedisConnection, redis_url: str, settings: Settings) -> None:
    """If the server's streams have another key, only log that: events with no card number need none."""
    setting = settings.hash_key.get_secret_value() if settings.hash_key else None
    try:
        if setting:
            connection.hash_key.register_reference(KeyReference.from_setting(setting)).load_key(setting)
        elif redis_url == DataDirectory(settings.data_dir).read_redis_url():
            reference = KeyReference.from_directory(settings.data_dir)
            connection.hash_key.register_reference(reference).load_key(None)
    except StateError as error:
        logger.error("%s", error)
