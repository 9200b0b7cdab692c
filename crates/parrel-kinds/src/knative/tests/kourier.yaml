{apiVersion: v1, kind: Namespace, metadata: {name: kourier-system, labels: {ingress: kourier}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kourier-bootstrap}, data: {envoy: controller.knative-serving}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: net-kourier-controller}
spec: {template: {spec: {containers: [{name: controller, env: [{name: KOURIER_GATEWAY_NAMESPACE, value: kourier-system}]}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: 3scale-kourier-gateway, namespace: kourier-system}
spec: {template: {spec: {volumes: [{name: a, emptyDir: {}}, {name: b, configMap: {name: kourier-bootstrap}}]}}}
---
{apiVersion: v1, kind: Service, metadata: {name: kourier}, spec: {type: LoadBalancer, ports: [{name: http2}, {name: https}]}}
