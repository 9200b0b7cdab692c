apiVersion: v2
name: safe
version: 1.0.0
