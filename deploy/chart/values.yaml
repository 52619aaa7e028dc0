image:
  # Required: where you have pushed the image of deploy/Containerfile.
  repository: ""
  # A tag, or a digest such as sha256:... The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The policy on every node: a name from `xsched policy --list`. If empty, it is left to the pods.
policy: ""

# The namespaces whose pods may opt in, such as {matchLabels: {team: ml}}. Empty means all.
namespaceSelector: {}

node:
  # Holds the library. Code must be allowed to run from here.
  files: /var/lib/xsched
  # Holds the domain, and keeps the node's own users out of it. It must serve nothing else, and should be in memory.
  state: /run/xsched/kubernetes

metrics:
  # "::" in a cluster with IPv6.
  address: 0.0.0.0
  port: 9477
  # Whether to make a PodMonitor for the Prometheus operator.
  podMonitor: false

# These are for the DaemonSet. It must run on every node on which a pod opts in.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
resources:
  requests:
    cpu: 10m
    memory: 32Mi
