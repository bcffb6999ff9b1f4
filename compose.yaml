# The Procfile's processes, with PostgreSQL and Redis. docs/operations.md says how to make the .env file.

x-hooklane: &hooklane
  build: .
  restart: unless-stopped
  env_file: .env
  environment:
    DATABASE_URL: postgres://hooklane:${POSTGRES_PASSWORD:?set it in .env}@postgres/hooklane
    REDIS_URL: redis://redis/0
  # Longer than WEBHOOK_TIMEOUT, so that requests in flight finish and none is sent twice.
  stop_grace_period: 35s
  depends_on:
    release: { condition: service_completed_successfully }
    redis: { condition: service_started }

services:
  release:
    <<: *hooklane
    command: release
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *hooklane
    command: web
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *hooklane
    command: worker
    deploy: { replicas: 2 }

  beat:
    <<: *hooklane
    command: beat

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: hooklane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: the server that initialises a new volume listens on a socket only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "hooklane"]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds only wake-ups, so it saves nothing.
    command: ["redis-server", "--save", ""]

volumes:
  postgres:
