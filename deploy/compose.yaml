# The platform on one Docker host. Only the TLS proxy publishes ports. See docs/deployment.md.
name: slapline

x-role: &role
  image: slapline:0.4.0
  # One service builds each image, since builds that run side by side collide on a shared tag.
  pull_policy: never
  environment: &settings
    # `migrate` creates this role. An .env that has no password for it lends that of Redis, which every role has anyway.
    SLAPLINE_DATABASE_URL: postgresql://slapline_app:${POSTGRES_APP_PASSWORD:-${REDIS_PASSWORD:?}}@postgres/slapline
    SLAPLINE_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis/0
    SLAPLINE_S3_URL: http://slapline:${S3_PASSWORD:?}@s3:8333/slapline
    SLAPLINE_SECRET_KEY: ${SECRET_KEY:?}
    SLAPLINE_OLD_SECRET_KEY: ${OLD_SECRET_KEY:-}
    # SeaweedFS purges deleted objects from its volumes about every quarter of an hour.
    SLAPLINE_S3_PURGE_SECONDS: "1800"
  depends_on:
    migrate: { condition: service_completed_successfully }
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  # A third of the usual weight, so that the web server and Postgres go first when the cores are busy.
  cpu_shares: 340

x-gpu-role: &gpu-role
  <<: *role
  profiles: [gpu]
  image: slapline:0.4.0-cuda
  # torch's data loaders pass batches through shared memory.
  shm_size: 4g
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  proxy:
    image: caddy:2.11
    environment:
      SITE: ${SITE:-localhost}
      TLS: ${TLS:-internal}
    ports: ["80:80", "443:443"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro", "proxy:/data"]
    restart: unless-stopped

  web:
    <<: *role
    command: [web, --host, 0.0.0.0]
    cpu_shares: 1024
    environment:
      <<: *settings
      SLAPLINE_BEHIND_TLS: "true"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/livez')"]

  scheduler: { <<: *role, command: [scheduler] }
  ingest: { <<: *role, command: [worker, ingest] }
  chores: { <<: *role, command: [worker, chores] }
  evaluate: { <<: *role, command: [worker, evaluate] }
  segment:
    <<: *role
    command: [worker, segment]
    deploy: { replicas: "${SEGMENT_WORKERS:-2}" }

  segment-gpu:
    <<: *gpu-role
    pull_policy: build
    build: { context: .., dockerfile: deploy/Dockerfile, target: cuda }
    command: [worker, segment, --processes, "${GPU_PROCESSES:-4}"]
  train-gpu: { <<: *gpu-role, command: [worker, train, evaluate] }

  migrate:
    <<: *role
    pull_policy: build
    build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
    command: [migrate]
    environment:
      <<: *settings
      SLAPLINE_DATABASE_OWNER_URL: postgresql://slapline:${POSTGRES_PASSWORD:?}@postgres/slapline
    restart: on-failure
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }
      s3: { condition: service_healthy }

  postgres:
    image: postgres:18
    # By default a failed statement is logged with its values, which may be names or a password's hash.
    command: [postgres, --max-connections=400, --log-min-error-statement=panic, --log-error-verbosity=terse]
    environment:
      POSTGRES_USER: slapline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 1g
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 5s
      retries: 60
    restart: unless-stopped

  redis:
    image: redis:8.8
    command: [redis-server, /redis.conf, --appendonly, "yes"]
    configs: [redis.conf]
    volumes: ["redis:/data"]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # The master, the filer and the volume server ask for no password, so they stay on loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.peers=none
      # By default a deleted print stays on disk until 30% of its volume is garbage. Small volumes are quick to rewrite.
      - -master.garbageThreshold=0.000000001
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
    environment:
      AWS_ACCESS_KEY_ID: slapline
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?}
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 60
    restart: unless-stopped

configs:
  # Any user of the host can read a container's command line.
  redis.conf: { content: "requirepass ${REDIS_PASSWORD:?}" }

volumes:
  postgres:
  proxy:
  redis:
  s3:
