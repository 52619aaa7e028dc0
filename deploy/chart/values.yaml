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

# What admits pods: policies, which run inside the API server and need MutatingAdmissionPolicy, or webhook.
# With auto it is the policies where the cluster has them.
admission: auto

webhook:
  replicas: 2
  # The control plane of a private GKE cluster reaches only 10250 and 443, and 443 would need a capability.
  port: 10250
  # For a control plane that cannot reach pods, as on EKS with Calico. The kubelet has 10250, so change the port too.
  hostNetwork: false
  # If empty, Helm makes a certificate and keeps it across upgrades. `helm template` cannot keep it, so for GitOps
  # name a TLS Secret of your own for RELEASE-webhook.NAMESPACE.svc, and give its issuer's certificate in PEM.
  secretName: ""
  ca: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  priorityClassName: system-cluster-critical
  resources:
    requests:
      cpu: 10m
      memory: 32Mi

node:
  # Holds the library. Code must be allowed to run from here.
  # If empty, it is /var/lib/xsched, and on GKE /home/kubernetes/bin/xsched.
  files: ""
  # Holds the domain, and keeps the node's own users out of it. It must serve nothing else, and should be in memory.
  state: /run/xsched/kubernetes

metrics:
  # "::" in a cluster with IPv6.
  address: 0.0.0.0
  port: 9477
  # Whether to make a PodMonitor for the Prometheus operator.
  podMonitor: false

monitoring:
  # Whether to make a PrometheusRule with the alerts, and a ConfigMap with the dashboard for Grafana's sidecar.
  alerts: false
  dashboard: false
  # For both, such as the {release: NAME} by which kube-prometheus-stack finds rules.
  labels: {}

# These are for the DaemonSet. It must run on every node on which a pod opts in.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
# With this class the kubelet does not evict the pod, and no other pod preempts it.
priorityClassName: system-node-critical
# Whether to make the ResourceQuota without which GKE refuses the system-* classes outside kube-system.
# It limits nothing. Turn it off if the namespace has such a quota already, or you may not make one.
priorityQuota: true
resources:
  requests:
    cpu: 10m
    memory: 32Mi
