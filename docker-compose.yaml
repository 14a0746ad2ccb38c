# Airflow on PostgreSQL, and a Dask cluster. docs/operating.md says how to start it and log in.

x-tallyflow: &tallyflow
  image: tallyflow
  pull_policy: never
  init: true
  restart: unless-stopped
  # The owner of the workspace, so that outputs can be written to it.
  user: "${TALLYFLOW_USER:-1000:1000}"
  entrypoint: [python, -P, -m, pipelines.stack.container]
  environment:
    TALLYFLOW_HOME: /workspace
    TALLYFLOW_STATE: /state
    XDG_CACHE_HOME: /state/cache
    # The entry point adds the password, the keys and Dask's certificate, which it makes on first use.
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow@postgres:5432/airflow
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    TALLYFLOW_DASHBOARD_URL: http://127.0.0.1:8787/status
    DASK_SCHEDULER_ADDRESS: tls://dask-scheduler:8786
    DASK_DISTRIBUTED__SCHEDULER__DASHBOARD__BOKEH_APPLICATION__ALLOW_WEBSOCKET_ORIGIN: "['127.0.0.1:8787', 'localhost:8787']"
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-}
    AWS_SESSION_TOKEN: ${AWS_SESSION_TOKEN:-}
    AWS_REGION: ${AWS_REGION:-}
    AWS_DEFAULT_REGION: ${AWS_DEFAULT_REGION:-}
    AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-}
    AWS_ENDPOINT_URL_S3: ${AWS_ENDPOINT_URL_S3:-}
    AWS_EC2_METADATA_DISABLED: ${AWS_EC2_METADATA_DISABLED:-}
  volumes:
    - ${TALLYFLOW_HOME:-.}:/workspace
    - state:/state

x-airflow: &airflow
  <<: *tallyflow
  depends_on:
    migration: {condition: service_completed_successfully}

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  secrets:
    <<: *tallyflow
    build: .
    pull_policy: build
    restart: "no"
    command: ["true"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD_FILE: /state/secrets/postgres
    volumes:
      - database:/var/lib/postgresql/data
      - state:/state:ro
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=airflow]
      interval: 5s

  migration:
    <<: *tallyflow
    restart: "no"
    command: [python, -P, -m, pipelines.stack.upgrade]
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: [airflow, api-server, --host=0.0.0.0, --port=8080]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, python, -P, -m, pipelines.stack.container, airflow, jobs, check, --job-type=SchedulerJob]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, python, -P, -m, pipelines.stack.container, airflow, jobs, check, --job-type=DagProcessorJob]

  triggerer:
    <<: *airflow
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, python, -P, -m, pipelines.stack.container, airflow, jobs, check, --job-type=TriggererJob]

  dask-scheduler:
    <<: *tallyflow
    command: [dask, scheduler, --protocol=tls, --host=0.0.0.0, --port=8786, "--dashboard-address=0.0.0.0:8787"]
    ports: ["127.0.0.1:8787:8787"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  # One core each, and they spill to a private folder of the state volume: docker compose up --scale dask-worker=8
  dask-worker:
    <<: *tallyflow
    command:
      - dask
      - worker
      - --nthreads=1
      - --memory-limit=${TALLYFLOW_WORKER_MEMORY:-2GB}
      - --no-dashboard
      - --dashboard-address=127.0.0.1:8790
      - --preload=pipelines.execution.graph
    deploy: {replicas: 2}
    depends_on:
      dask-scheduler: {condition: service_started}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

volumes:
  database:
  state:
