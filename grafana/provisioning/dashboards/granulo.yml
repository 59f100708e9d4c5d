apiVersion: 1
providers:
  - name: Granulo
    type: file
    options:
      path: /etc/grafana/dashboards
