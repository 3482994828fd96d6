apiVersion: v1
kind: Namespace
metadata:
  name: towline
  # The stricter standards refuse a pod that AppArmor does not confine.
  labels: {pod-security.kubernetes.io/enforce: privileged}
