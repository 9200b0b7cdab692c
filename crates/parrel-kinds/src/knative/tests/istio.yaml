{apiVersion: networking.istio.io/v1beta1, kind: Gateway, metadata: {name: knative-ingress-gateway}, spec: {selector: {a: b}}}
---
{apiVersion: networking.istio.io/v1beta1, kind: Gateway, metadata: {name: knative-local-gateway}, spec: {selector: {a: b}}}
---
{apiVersion: v1, kind: Service, metadata: {name: knative-local-gateway, namespace: istio-system}, spec: {selector: {a: b}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config-istio}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: net-istio-controller}
spec: {template: {spec: {containers: [{name: controller, image: "up.example.com/net-istio/cmd/controller@sha256:cc"}]}}}
