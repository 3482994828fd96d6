# Postgres and Redis, at any address. Narrow it with `to`, and add an S3 server that has a private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: towline-to-stores
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: towline-gateway}
  policyTypes: [Egress]
  egress:
    - ports:
        - port: 5432
        - port: 6379
