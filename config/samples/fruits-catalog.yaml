apiVersion: redhat.com/v1beta1
kind: FruitsCatalogG1
metadata:
  name: orchard
spec:
  appName: orchard
  webapp:
    replicaCount: 2
    ingress:
      host: orchard.example.com
  mongodb:
    volumeSize: 1Gi
