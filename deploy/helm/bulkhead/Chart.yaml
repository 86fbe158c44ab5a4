apiVersion: v2
name: bulkhead
description: microVM sandboxes for the code of AI agents
version: 0.1.0
appVersion: 0.1.0
# The daemons are sidecar containers.
kubeVersion: ">= 1.29.0-0"
