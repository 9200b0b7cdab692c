# The operator's image, and the Secrets with which it is pulled.
image: ~
imagePullSecrets: ~
# What the objects are called. Each installation on a cluster needs a name of its own.
name: ~
# One replica works, and all serve the webhooks.
replicas: ~

# The kinds to serve, in lower case; with none, all. Only they get CRDs and rights.
kinds: ~
# Serve only resources labelled parrel.dev/shard with this value.
shard: ~
# Serve only resources in these namespaces.
watchNamespaces: ~
# Whether this release holds the CRDs. They stay when it is uninstalled.
crds: true

# Default and validate resources as they are written.
webhooks: ~
# Listen for pushes at /push on port 9292. The key token of the Secret NAME-push authenticates them.
push: ~
# Have cert-manager issue the certificate, in place of the operator itself.
certManager: ~
# Serve metrics over TLS, and only to those whom Kubernetes allows to get /metrics.
secureMetrics: ~
# Add a ServiceMonitor, alert rules and a Grafana dashboard, with the labels by which your Prometheus selects them.
monitoring: ~
monitoringLabels: ~

# A directory of the node, mounted at /opt/ccp/charts and searched for packages. The restricted standard forbids it.
chartsHostPath: ~
# Further flags of the operator.
args: ~

# Parts of the Pod.
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {cpu: "1", memory: 512Mi}
env: []
volumes: []
volumeMounts: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
