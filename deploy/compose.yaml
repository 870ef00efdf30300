# HTTPS, the web server, PostgreSQL, Redis and one GPU worker on one machine.
# It needs WHICHREAL_HOST and POSTGRES_PASSWORD in deploy/.env; see docs/production.md.
name: whichreal

x-whichreal: &whichreal
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  init: true
  environment:
    WHICHREAL_URL: https://${WHICHREAL_HOST:?Set it to the server's public name}
    DATABASE_URL: postgres://whichreal:${POSTGRES_PASSWORD:?Set it to a long random word}@postgres/whichreal
    BROKER_URL: redis://redis:6379/0
  volumes: [data:/data]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  https:
    image: caddy:2
    environment:
      WHICHREAL_HOST: ${WHICHREAL_HOST}
      WHICHREAL_UPSTREAM: web:8000
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", certificates:/data]

  web:
    <<: *whichreal
    command: serve --host 0.0.0.0 --no-worker

  worker:
    <<: *whichreal
    command: worker --device cuda:0
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, device_ids: ["0"], capabilities: [gpu] }]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: whichreal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username whichreal
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    # The database owns the jobs, so nothing here needs to persist.
    command: redis-server --save ""
    restart: unless-stopped

volumes:
  certificates:
  data:
  database:
