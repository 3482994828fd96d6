# A StatefulSet, since a replica that restarts on its own volume loses nothing.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: towline
spec:
  serviceName: towline-replicas
  podManagementPolicy: Parallel
  # A new replica proves itself before the next one is drained.
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: towline-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline-gateway}
    spec:
      hostUsers: false
      automountServiceAccountToken: false
      # The links would be variables named TOWLINE_*, which the gateway reads as options.
      enableServiceLinks: false
      # Time to upload a snapshot of every session.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start would change the mode of every file in every workspace.
        fsGroupChangePolicy: OnRootMismatch
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: towline-gateway}
      containers:
        - name: gateway
          image: towline
          imagePullPolicy: IfNotPresent
          args: [towline-gateway, --advertise, "http://$(POD_IP):8080"]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          envFrom:
            - configMapRef: {name: towline}
            - secretRef: {name: towline}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # /health does not depend on Postgres or S3, so their outage restarts nothing.
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # With /ready, an outage of Postgres or S3 would leave the Service no replica to say so.
          readinessProbe:
            httpGet: {path: /routable, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every node has learnt that the pod is going.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi, towline.dev/fuse: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            # The kernel refuses a sandbox its own /proc while parts of the container's are covered.
            procMount: Unmasked
            seccompProfile: {type: Localhost, localhostProfile: towline/seccomp.json}
            # A runtime's default profile forbids every mount.
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
