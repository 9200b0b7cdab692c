apiVersion: v2
name: site
description: The benchmark's workload, a web site of four objects.
version: 1.0.0
