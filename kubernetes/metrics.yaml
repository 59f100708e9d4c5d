apiVersion: v1
kind: Service
metadata:
  name: granulo-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a worker that is restoring has metrics too
  selector:
    app.kubernetes.io/component: worker
  ports:
    - name: metrics
      port: 9108
      targetPort: metrics
---
# For the Prometheus Operator. Take it out if the cluster has none.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: granulo
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: granulo
  endpoints:
    - port: metrics
      interval: 15s
