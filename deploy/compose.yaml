# Run from the repository's root, whose .env names this file and picks the profiles.
name: truthserve

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates, unlike the default

x-environment: &environment
  TRUTHSERVE_API_KEY: ${TRUTHSERVE_API_KEY:?set it in .env, for example to the output of `openssl rand -hex 32`}
  TRUTHSERVE_PORT: "8000" # the host's port is in LISTEN
  # env_file would pass these on.
  GRAFANA_PASSWORD: ""
  METRICS_KEY: ""

x-server: &server
  <<: *service
  env_file: ../.env
  ports: ["${LISTEN:-127.0.0.1:8000}:8000"]
  volumes:
    - models:/data/models
    - artifacts:/data/artifacts
    - beliefs:/data/beliefs
    - compiled:/home/truthserve/.cache
  shm_size: 8gb # vLLM's processes and NCCL talk through it
  init: true
  stop_grace_period: 5m # a ceiling: the server drains for TRUTHSERVE_SHUTDOWN_TIMEOUT
  healthcheck:
    test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/health"]
    start_period: 6h # for the first download and training; it ends at the first success
    interval: 15s
    timeout: 10s
    retries: 4

services:
  truthserve:
    <<: *server
    profiles: [gpu]
    build: ..
    # docs/deploy.md has the budget behind this share of the card.
    command: start --gpu-memory-utilization 0.88 --max-model-len auto ${SERVE_FLAGS:-}
    environment:
      <<: *environment
      TRUTHSERVE_MODEL: ${TRUTHSERVE_MODEL:-Qwen/Qwen2.5-7B-Instruct}
      TRUTHSERVE_TRAINING_DEVICE: ${TRUTHSERVE_TRAINING_DEVICE:-cuda}
      TRUTHSERVE_BELIEF_DEVICE: ${TRUTHSERVE_BELIEF_DEVICE:-cpu}
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  truthserve-cpu:
    <<: *server
    profiles: [cpu]
    build:
      context: ..
      args:
        VLLM_IMAGE: vllm/vllm-openai-cpu:v0.32.0
    command: start ${SERVE_FLAGS:-}
    environment: *environment
    cap_add: [SYS_NICE] # vLLM binds memory to NUMA nodes
    networks:
      default:
        aliases: [truthserve]

  # It has no password, so it publishes no port.
  prometheus:
    <<: *service
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    secrets: [metrics_key]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    ports: ["${GRAFANA_LISTEN:-127.0.0.1:3000}:3000"]
    environment:
      # Left empty, it would be "admin".
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-${TRUTHSERVE_API_KEY}}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/truthserve.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./monitoring/datasources.yaml:/etc/grafana/provisioning/datasources/truthserve.yaml:ro
      - ./monitoring/dashboards.yaml:/etc/grafana/provisioning/dashboards/truthserve.yaml:ro
      - ./monitoring/truthserve.json:/etc/grafana/dashboards/truthserve.json:ro
      - grafana:/var/lib/grafana

secrets:
  metrics_key:
    environment: METRICS_KEY

volumes:
  models:
  artifacts:
  beliefs:
  compiled:
  prometheus:
  grafana:
