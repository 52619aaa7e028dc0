apiVersion: v2
name: xsched
description: Priorities, shares and caps for pods that share a GPU
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
