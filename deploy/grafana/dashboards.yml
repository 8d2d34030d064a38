apiVersion: 1
providers:
  - name: feedmix
    type: file
    options:
      path: /etc/grafana/dashboards
