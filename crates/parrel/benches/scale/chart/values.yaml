greeting: welcome
headless: false
image: example.com/site:1
replicas: 1
port: 80
resources:
  requests: {cpu: 25m, memory: 32Mi}
