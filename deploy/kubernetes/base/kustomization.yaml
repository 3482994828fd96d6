# The gateway's replicas. An overlay adds the namespace, the image and the Secret `towline`. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - service.yaml
  - scaling.yaml
  - network-policy.yaml
# Every option of the gateway is a variable. An overlay merges its own in, and a change rolls the replicas.
configMapGenerator:
  - name: towline
    literals:
      - TOWLINE_LISTEN=:8080
      - TOWLINE_METRICS=admin
      - TOWLINE_JSON=true
      - TOWLINE_MAX_SANDBOXES=100
      - TOWLINE_DISK=2G
