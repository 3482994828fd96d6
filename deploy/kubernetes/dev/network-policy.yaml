apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: towline-to-stores
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: towline-gateway}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: store}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stores
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: store}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: towline-gateway}
      ports:
        - port: 5432
        - port: 6379
        - port: 8333
