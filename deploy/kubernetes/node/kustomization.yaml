# What each node needs so that the gateway runs unprivileged. A cluster's administrator applies it once.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - node.yaml
images:
  - {name: towline, newName: towline, newTag: latest}
