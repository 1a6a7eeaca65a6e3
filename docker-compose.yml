# Set the four secrets in the environment or in .env, each to the output of `openssl rand -hex 32`.
x-role: &role
  build: .
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy
    postgres:
      condition: service_started  # predictions do not wait for the archive

x-redis-url: &redis-url redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD}@redis:6379
x-archive-url: &archive-url postgresql://learner:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}@postgres/archive

services:
  redis:
    image: redis:8
    # `maxmemory` defaults to 40% of the container's memory: the fork that rewrites the AOF can double it.
    command:
      - sh
      - -c
      - |
        read -r _ kilobytes _ < /proc/meminfo
        bytes=$$({ echo $$((kilobytes * 1024)); grep -hs '^[0-9]' /sys/fs/cgroup/memory.max \
          /sys/fs/cgroup/memory/memory.limit_in_bytes; } | sort -n | head -n 1)
        exec docker-entrypoint.sh redis-server --appendonly yes --appendfsync always \
          --maxmemory "$${MAXMEMORY:-$$((bytes * 2 / 5))}" --maxmemory-policy noeviction \
          --requirepass "$$REDISCLI_AUTH"
    environment:
      MAXMEMORY: ${STREAM_LEARNER_REDIS_MAXMEMORY:-}
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD}
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: learner
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
      POSTGRES_DB: archive
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "learner", "--dbname", "archive"]
      interval: 5s
      start_period: 5m

  api:
    <<: *role
    command: ["api", "--host", "0.0.0.0"]
    environment:
      STREAM_LEARNER_REDIS_URL: *redis-url
      STREAM_LEARNER_ARCHIVE_URL: *archive-url
      STREAM_LEARNER_HASH_KEY: ${STREAM_LEARNER_HASH_KEY:-}
      STREAM_LEARNER_TOKEN: ${STREAM_LEARNER_TOKEN:?set STREAM_LEARNER_TOKEN}
      STREAM_LEARNER_READ_TOKEN: ${STREAM_LEARNER_READ_TOKEN:-}
      STREAM_LEARNER_REVIEW_TOKEN: ${STREAM_LEARNER_REVIEW_TOKEN:-}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s

  worker:
    <<: *role
    command: ["worker", "--health-port", "8001"]
    environment:
      STREAM_LEARNER_REDIS_URL: *redis-url
      STREAM_LEARNER_ARCHIVE_URL: *archive-url
      STREAM_LEARNER_HASH_KEY: ${STREAM_LEARNER_HASH_KEY:-}
      STREAM_LEARNER_SIGNING_KEY: ${STREAM_LEARNER_SIGNING_KEY:?set STREAM_LEARNER_SIGNING_KEY}
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8001/readyz')"]
      interval: 10s
      start_period: 2m

volumes:
  postgres:
  redis:
