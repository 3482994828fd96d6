apiVersion: v1
kind: Service
metadata:
  name: towline
spec:
  selector: {app.kubernetes.io/name: towline-gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# Lists every replica, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: towline-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: towline-gateway}
  ports:
    - {name: http, port: 8080, targetPort: http}
