apiVersion: 1
providers:
  - name: asched
    type: file
    options: {path: /etc/grafana/dashboards}
