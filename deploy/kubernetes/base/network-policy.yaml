apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: towline
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: towline-gateway}
  policyTypes: [Ingress, Egress]
  ingress:
    # Other replicas, and the namespaces of your servers, ingress controller and Prometheus.
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: towline-gateway}
        - namespaceSelector:
            matchLabels: {towline.dev/client: "true"}
      ports:
        - port: 8080
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: towline-gateway}
      ports:
        - port: 8080
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # S3, Realtime servers and the hosts of --allow-host, at public addresses only.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports:
        - port: 443
