global:
  scrape_interval: 15s

scrape_configs:
  - job_name: truthserve
    authorization:
      credentials_file: /run/secrets/metrics_key
    static_configs:
      - targets: ["truthserve:8000"]
