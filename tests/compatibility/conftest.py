from tests.compatibility.support import redis_connection

__all__ = ["redis_connection"]
