# Connect with graphscope.session(addr=ADDRESS), once `kubectl get gsc` shows it ready.
apiVersion: oarlock.dev/v1alpha1
kind: GraphScopeCluster
metadata:
  name: graphs
spec:
  workers: 2
  engines: [analytical, interactive, learning]
  vineyard:
    size: 1Gi
  engine:
    nodeSelector: {kubernetes.io/os: linux}
