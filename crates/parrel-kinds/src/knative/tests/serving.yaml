# A small release in the shape of Knative Serving's. VERSION stands for its version.
{apiVersion: v1, kind: Namespace, metadata: {name: knative-serving, labels: {app.kubernetes.io/version: VERSION}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admin}
subjects: [{kind: ServiceAccount, name: controller, namespace: knative-serving}, {kind: Group, name: all}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks: [{name: hook, clientConfig: {service: {name: webhook, namespace: knative-serving}}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config-deployment, namespace: knative-serving}
data: {queue-sidecar-image: "up.example.com/serving/cmd/queue@sha256:aa", kept: "yes"}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: config-features, namespace: knative-serving}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: ca, namespace: knative-serving}}
---
apiVersion: caching.internal.knative.dev/v1alpha1
kind: Image
metadata: {name: queue-proxy, namespace: knative-serving}
spec: {image: "up.example.com/serving/cmd/queue@sha256:aa"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller, namespace: knative-serving}
spec:
  template:
    spec:
      initContainers: [{name: init, image: "busybox:1"}]
      containers:
        - name: controller
          image: up.example.com/serving/cmd/controller@sha256:bb
          env: [{name: HELPER_IMAGE, valueFrom: {}}, {name: LAST, value: a}]
          resources: {limits: {cpu: "1", memory: 1Gi}}
          readinessProbe: {httpGet: {port: 80}, periodSeconds: 5}
          livenessProbe: {httpGet: {port: 80}}
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: activator, namespace: knative-serving}
spec: {template: {spec: {containers: [{name: activator, image: "up.example.com/serving/cmd/activator:1"}]}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: activator, namespace: knative-serving}
spec: {minReplicas: 2, maxReplicas: 20, scaleTargetRef: {kind: Deployment, name: activator}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: activator-pdb}, spec: {minAvailable: 80%}}
---
{apiVersion: v1, kind: Service, metadata: {name: activator-service}, spec: {selector: {app: activator}}}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: migrate-, namespace: knative-serving}
spec: {template: {spec: {containers: [{name: migrate, image: "up.example.com/pkg/cmd/migrate:1"}]}}}
