apiVersion: v2
name: taintkeeper
description: Keeps taints on Kubernetes nodes, and gets the workloads you name onto them
type: application
# "npm run generate" copies these two from package.json.
version: 0.3.0
appVersion: 0.3.0
# ValidatingAdmissionPolicy. The "-0" admits providers' versions such as v1.30.2-eks-1.
kubeVersion: '>=1.30.0-0'
