apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: towline
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: towline-gateway}
---
# Sandboxes run inside the pod, so its CPU is their load.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: towline
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: towline}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # A move keeps a session's files but ends its processes, so shrink seldom.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - {type: Pods, value: 1, periodSeconds: 600}
