# First: kubectl create configmap splitter --from-file pipeline.lua
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: splitter}
spec:
  template:
    spec:
      containers:
        - image: registry.example/weir  # Your build, with weir as its entry point.
          args: [run, /etc/weir/pipeline.lua]
          readinessProbe:
            httpGet: {path: /readyz}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/weir, readOnly: true}
      volumes:
        - name: pipeline
          configMap: {name: splitter}
---
apiVersion: sources.knative.dev/v1
kind: SinkBinding
metadata: {name: splitter}
spec:
  subject: {apiVersion: serving.knative.dev/v1, kind: Service, name: splitter}
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}
  ceOverrides:
    extensions: {splitby: weir}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: splitter}
spec:
  broker: default
  filter:
    attributes: {type: shop.order.placed}
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: splitter}
