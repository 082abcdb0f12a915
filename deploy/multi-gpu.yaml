# Splits each layer over GPUS cards of one machine. In .env:
#   COMPOSE_FILE=deploy/compose.yaml:deploy/multi-gpu.yaml
services:
  truthserve:
    command: >-
      start --gpu-memory-utilization 0.88 --max-model-len auto
      --tensor-parallel-size ${GPUS:-2} ${SERVE_FLAGS:-}
    ulimits:
      memlock: -1 # NCCL pins memory
    deploy:
      resources:
        reservations:
          devices: !override
            - { driver: nvidia, count: "${GPUS:-2}", capabilities: [gpu] }
