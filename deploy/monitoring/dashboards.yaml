apiVersion: 1

providers:
  - name: truthserve
    type: file
    options:
      path: /etc/grafana/dashboards
