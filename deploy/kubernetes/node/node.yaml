apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: towline-node
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: towline-node}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline-node}
    spec:
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      # Root owns the kubelet's directories. No capability is needed.
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      # The device is offered only after this, so no replica is placed on a node that lacks the profile.
      initContainers:
        - name: seccomp
          image: towline
          imagePullPolicy: IfNotPresent
          command: [sh, -ec, "cp /usr/share/towline/seccomp.json /profiles/new; mv /profiles/new /profiles/seccomp.json"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: profiles, mountPath: /profiles}
      containers:
        - name: fuse
          image: towline
          imagePullPolicy: IfNotPresent
          args: [towline-fuse-plugin]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: profiles
          hostPath: {path: /var/lib/kubelet/seccomp/towline, type: DirectoryOrCreate}
        - name: plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
