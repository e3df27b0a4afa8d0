# Put POSTGRES_PASSWORD, REDIS_PASSWORD and BISECTOR_TOKEN in .env; docs/service.md shows how.
name: bisector

x-bisector: &bisector
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-addresses: &addresses
  BISECTOR_DATABASE_URL: postgresql://bisector:${POSTGRES_PASSWORD:?set it in .env}@postgres/bisector
  BISECTOR_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  BISECTOR_INDEX_URL: ${BISECTOR_INDEX_URL:-}
  BISECTOR_TORCH_INDEX_URL: ${BISECTOR_TORCH_INDEX_URL:-}
  BISECTOR_GIT_HOST_URL: ${BISECTOR_GIT_HOST_URL:-}

x-worker: &worker
  <<: *bisector
  environment: *addresses
  stop_grace_period: 30s
  # bubblewrap needs a user namespace and a /proc of its own, which Docker's defaults refuse.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined, "no-new-privileges:true"]
  healthcheck:
    test: [CMD, bwrap, --unshare-all, --ro-bind, /, /, --proc, /proc, /bin/true]
    interval: 60s

services:
  api:
    <<: *bisector
    ports: ["${BISECTOR_BIND:-127.0.0.1:8000}:8000"]
    environment:
      <<: *addresses
      BISECTOR_TOKEN: ${BISECTOR_TOKEN:?set it in .env}
      BISECTOR_PUBLIC_URL: ${BISECTOR_PUBLIC_URL:-}
      BISECTOR_GITHUB_API_URL: ${BISECTOR_GITHUB_API_URL:-}
      BISECTOR_GITHUB_TOKEN: ${BISECTOR_GITHUB_TOKEN:-}
      BISECTOR_GITHUB_SECRET: ${BISECTOR_GITHUB_SECRET:-}
      BISECTOR_DESTINATIONS: ${BISECTOR_DESTINATIONS:-}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s

  worker:
    <<: *worker
    command: [worker]
    volumes: [cpu-cache:/data]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [worker, --device, gpu]
    # NVIDIA's runtime covers part of /proc, and the kernel lets bubblewrap mount its own only while an uncovered one is
    # in the container. The worker can list the host's processes through it; a trial cannot.
    volumes: [gpu-cache:/data, /proc:/run/host-proc]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: bisector
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, bisector]
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    # It saves nothing: the database holds the queue, and a message is only a nudge.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set it in .env}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

volumes:
  database:
  cpu-cache:
  gpu-cache:
