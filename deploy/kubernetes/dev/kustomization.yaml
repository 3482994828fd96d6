# Two small replicas, with a Postgres, a Redis and an S3 server of their own. First run:
#
#   deploy/make-secrets deploy/kubernetes/dev/secrets.env
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: towline-dev
resources:
  - namespace.yaml
  - ../base
  - stores.yaml
  - network-policy.yaml
images:
  - {name: towline, newName: towline, newTag: latest}
secretGenerator:
  - name: towline
    envs: [secrets.env]
configMapGenerator:
  - name: towline
    behavior: merge
    literals:
      - TOWLINE_DATABASE=postgres://postgres@postgres/postgres
      - TOWLINE_BLOBS=s3://towline/dev
      - TOWLINE_S3_ENDPOINT=http://s3:8333
      - TOWLINE_MAX_SANDBOXES=20
patches:
  - target: {kind: StatefulSet, name: towline}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 250m, memory: 256Mi}}
      - {op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 5Gi}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: TOWLINE_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
      - op: add
        path: /spec/template/spec/initContainers
        value:
          # Waits for S3, and creates the bucket unless it exists.
          - name: bucket
            image: towline
            imagePullPolicy: IfNotPresent
            args: [curl, --silent, --show-error, --retry, "120", --retry-delay, "1", --retry-all-errors, --request, PUT,
              --aws-sigv4, "aws:amz:us-east-1:s3", --user, "$(AWS_ACCESS_KEY_ID):$(AWS_SECRET_ACCESS_KEY)",
              "http://s3:8333/towline"]
            envFrom:
              - secretRef: {name: towline}
