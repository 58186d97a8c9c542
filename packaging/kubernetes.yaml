# weir with its queue on a volume. Set the image, and replace the pipeline with yours.
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir
data:
  pipeline.lua: |
    local weir = require "weir"

    weir.on("*", weir.sink("out", { url = weir.env "OUT_URL" }))
---
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: { app: weir }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# Each replica has a queue of its own, which only that replica delivers.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
spec:
  serviceName: weir
  replicas: 1
  selector:
    matchLabels: { app: weir }
  template:
    metadata:
      labels: { app: weir }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the 5 s of preStop and the 25 s of --drain.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: weir
          image: registry.example/weir:latest
          # With --watch, a change to the ConfigMap is a reload.
          args: [run, /etc/weir/pipeline.lua, --watch]
          env:
            - { name: WEIR_LISTEN, value: "0.0.0.0:8080" }
            - { name: WEIR_METRICS, value: "0.0.0.0:9090" }
            - { name: WEIR_DATA_DIR, value: /var/lib/weir/data }
            - { name: WEIR_LOG_FORMAT, value: json }
            - { name: OUT_URL, value: "http://receiver" }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: metrics, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
          lifecycle:
            # Requests keep coming until the Service has heard that the pod is going.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: pipeline, mountPath: /etc/weir, readOnly: true }
            - { name: data, mountPath: /var/lib/weir }
      volumes:
        - name: pipeline
          configMap: { name: weir }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
