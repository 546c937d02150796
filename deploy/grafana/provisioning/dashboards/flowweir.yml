apiVersion: 1
providers:
  - name: flowweir
    type: file
    options:
      path: /etc/grafana/dashboards
