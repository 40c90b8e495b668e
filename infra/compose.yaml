# A team's installation on one machine. docs/reference/cluster.md says how to start it.
name: tvmflow

x-service: &service
  restart: unless-stopped
  init: true

x-tvmflow: &tvmflow
  <<: *service
  build: {context: .., dockerfile: infra/Dockerfile}

x-health: &health
  interval: 30s
  timeout: 10s
  start_period: 3m

x-store: &store
  TVMFLOW_STORE: s3://tvmflow/store
  TVMFLOW_DASK_ADDRESS: tcp://dask-scheduler:8786
  # Containers on one machine share its processor, so they share the lock that makes a timing exclusive.
  TVMFLOW_LOCK_DIR: /locks
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: tvmflow
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it to the secret of the S3 key for runs}

services:
  postgres:
    <<: *service
    image: postgres:15
    environment:
      POSTGRES_USER: tvmflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=tvmflow]

  seaweedfs:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, /infra/seaweedfs.sh, /data, -s3.ip.bind=0.0.0.0, -s3.port=8333]
    environment:
      S3_SECRET: ${S3_SECRET:?set it to the secret of the S3 key for runs}
      S3_ADMIN_SECRET: ${S3_ADMIN_SECRET:?set it to the secret of the S3 key for prune and source models}
    ports: ["127.0.0.1:8333:8333"]
    volumes:
      - seaweedfs:/data
      - ./seaweedfs.sh:/infra/seaweedfs.sh:ro
      - ./s3-policy.json:/infra/s3-policy.json:ro
      - ./s3-admin-policy.json:/infra/s3-admin-policy.json:ro
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "test -e /data/ready && wget -q -O /dev/null http://127.0.0.1:8333/healthz"]

  prefect:
    <<: *tvmflow
    command: [prefect, server, start, --host=0.0.0.0, --port=4200]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://tvmflow@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: tvmflow:${UI_PASSWORD:?set it to the password for Prefect and MLflow}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:4200/api/health"]

  mlflow:
    <<: *tvmflow
    command: [mlflow, server, --host=0.0.0.0, --port=5001, --workers=1, --artifacts-destination=/data/artifacts]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://tvmflow@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: gateway:5000,localhost:*,127.0.0.1:*
      # Its job queue is for features that tvmflow does not use, and would disturb timings.
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes: ["mlflow:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:5001/health"]

  gateway:
    <<: *service
    image: nginx:1.28-alpine
    entrypoint: [sh, /infra/gateway.sh, /data, "0.0.0.0:5000", "mlflow:5001"]
    environment:
      UI_PASSWORD: ${UI_PASSWORD}
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["./gateway.sh:/infra/gateway.sh:ro"]
    depends_on:
      # nginx looks MLflow's address up only as it starts.
      mlflow: {condition: service_healthy, restart: true}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:5000/health"]

  # Dask runs any code that it is sent, so no port of it is published.
  dask-scheduler:
    <<: *tvmflow
    command: [dask, scheduler, --host=0.0.0.0, --port=8786, --no-dashboard, "--dashboard-address=0.0.0.0:8787"]
    environment:
      # Its profiler and its 50 ticks a second would disturb timings.
      DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL: 1s
      DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "false"
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8787/health"]

  dask-worker:
    <<: *tvmflow
    command: [tvmflow, dask-worker]
    environment: *store
    volumes: ["locks:/locks"]
    depends_on:
      seaweedfs: {condition: service_healthy}
      dask-scheduler: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "curl -fsS http://dask-scheduler:8787/json/identity.json | grep -qF \"$$(uname -n)-\""]

  worker:
    <<: *tvmflow
    command: [tvmflow, up, --job=/jobs]
    environment:
      <<: *store
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: tvmflow:${UI_PASSWORD}
      PREFECT_UI_URL: http://127.0.0.1:4200
      MLFLOW_TRACKING_URI: http://gateway:5000
      MLFLOW_TRACKING_USERNAME: tvmflow
      MLFLOW_TRACKING_PASSWORD: ${UI_PASSWORD}
      TVMFLOW_MLFLOW_UI_URL: http://127.0.0.1:5000
      TVMFLOW_WEBHOOK_URL: ${TVMFLOW_WEBHOOK_URL:-}
    volumes: ["worker:/data", "locks:/locks", "./jobs:/jobs:ro"]
    stop_grace_period: 45s
    depends_on:
      seaweedfs: {condition: service_healthy}
      prefect: {condition: service_healthy}
      gateway: {condition: service_healthy}
      dask-worker: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, test, -s, /data/up.json]

volumes:
  postgres:
  seaweedfs:
  mlflow:
  worker:
  locks:
