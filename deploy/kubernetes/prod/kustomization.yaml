# Three to twenty replicas, on the Postgres, S3 and Redis that you operate. The Secret `towline` names them, and
# is yours to create. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: towline
resources:
  - namespace.yaml
  - ../base
  - network-policy.yaml
# Set these to the image that you pushed.
images:
  - {name: towline, newName: towline, newTag: latest}
patches:
  - target: {kind: HorizontalPodAutoscaler, name: towline}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 3}
      - {op: replace, path: /spec/maxReplicas, value: 20}
  - target: {kind: StatefulSet, name: towline}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: "2", memory: 8Gi}}
      - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 8Gi}
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 200Gi}
      - op: add
        path: /spec/template/spec/topologySpreadConstraints/-
        value:
          topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: towline-gateway}
