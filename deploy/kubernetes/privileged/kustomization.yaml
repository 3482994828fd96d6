# For a cluster without user namespaces for pods. List it under `components` in dev or prod, and leave out `node`.
# The gateway still runs as user 1000, but only its sandboxes' own walls then stand between tenants and the node.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: StatefulSet, name: towline}
    patch: |
      - {op: remove, path: /spec/template/spec/hostUsers}
      - {op: remove, path: /spec/template/spec/containers/0/resources/limits/towline.dev~1fuse}
      - op: replace
        path: /spec/template/spec/containers/0/securityContext
        value: {privileged: true, readOnlyRootFilesystem: true}
