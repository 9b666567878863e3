# For tempo/compose.yaml.
apiVersion: 1

datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 60s # The SDK's default time between pushes; $__rate_interval depends on it.

  - name: Tempo
    type: tempo
    access: proxy
    url: http://tempo:3200
