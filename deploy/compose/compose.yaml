# Two replicas on 127.0.0.1:8080 and 8081, with Postgres, Redis and S3. Start it with deploy/compose/up.
name: towline

x-gateway: &gateway
  image: ${DEPLOY_IMAGE:-towline}
  environment:
    TOWLINE_LISTEN: :8080
    TOWLINE_METRICS: admin
    TOWLINE_ADMIN_KEY: ${TOWLINE_ADMIN_KEY:?run deploy/compose/up}
    TOWLINE_CLUSTER_KEY: ${TOWLINE_CLUSTER_KEY:?run deploy/compose/up}
    TOWLINE_SPARE_CLUSTER_KEY: ${TOWLINE_SPARE_CLUSTER_KEY:-}
    TOWLINE_DATABASE: postgres://postgres@postgres/postgres
    PGPASSWORD: ${PGPASSWORD:?run deploy/compose/up}
    TOWLINE_REDIS: redis://:${REDIS_PASSWORD:?run deploy/compose/up}@redis:6379
    TOWLINE_BLOBS: s3://towline/compose
    TOWLINE_S3_ENDPOINT: http://s3:8333
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run deploy/compose/up}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run deploy/compose/up}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  devices: [/dev/fuse]
  security_opt:
    - no-new-privileges
    - seccomp=../seccomp.json
    - systempaths=unconfined
    - apparmor=unconfined
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/ready"]
    interval: 3s
    start_period: 2m
  # Time to upload a snapshot of every session.
  stop_grace_period: 5m
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
    bucket: {condition: service_completed_successfully}

services:
  gateway-1:
    <<: *gateway
    command: [towline-gateway, --advertise, "http://gateway-1:8080"]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["gateway-1:/data"]

  gateway-2:
    <<: *gateway
    command: [towline-gateway, --advertise, "http://gateway-2:8080"]
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["gateway-2:/data"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${PGPASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 3s
      start_period: 2m
    restart: unless-stopped

  redis:
    image: redis:8
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    # Only S3 asks for a key, so the servers behind it stay on loopback.
    # On the master's usual gRPC port its clients reconnect at the start, which can leave it spinning for good.
    entrypoint: [weed, server, -s3, -ip=127.0.0.1, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0, -dir=/data,
      -volume.max=0, -master.volumeSizeLimitMB=256, -master.telemetry=false, -master.port.grpc=19334]
    environment:
      AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID}
      AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY}
    volumes: ["s3:/data"]
    restart: unless-stopped

  # Waits for S3, and creates the bucket unless it exists.
  bucket:
    image: ${DEPLOY_IMAGE:-towline}
    command: [curl, --silent, --show-error, --retry, "120", --retry-delay, "1", --retry-all-errors, --request, PUT,
      --aws-sigv4, "aws:amz:us-east-1:s3", --user, "${AWS_ACCESS_KEY_ID}:${AWS_SECRET_ACCESS_KEY}",
      "http://s3:8333/towline"]
    depends_on: [s3]

volumes:
  gateway-1:
  gateway-2:
  postgres:
  s3:
