# The node of `cluster`: containerd, kubelet, scheduler, kube-proxy and CoreDNS, in a network namespace
# with no way out. Only for that reason is it safe that the kubelet lets anyone in.
# shellcheck shell=bash

CGROUP=k8s-${NAME:?}

ctr() { command ctr --address "$STATE/containerd.sock" --namespace k8s.io "$@"; }

load() {
  local name=$1 root=$2 layer
  shift 2
  layer=$(mktemp -p "$STATE")
  tar -C "$root" -cf "$layer" .
  "$LAB/image_archive.py" --layer "$layer" -- "$name" "$@" | ctr images import - >/dev/null
  rm "$layer"
}

create_network() {
  [[ -d /proc/sys/net/bridge ]] || modprobe br_netfilter
  ip netns add "$NAME"
  inside=(nsenter "--net=$NETNS")
  # A bridge without an address of its own changes it as pods come and go.
  "${inside[@]}" sh -ec "ip link set lo up; ip link add cni0 type bridge; ip addr add $NODE_IP/16 dev cni0
    ip link set cni0 address 02:00:0a:58:00:01 up; ip route add default dev cni0
    echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables"
}

cgroup_mounts() { findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET | grep ^/sys/fs/cgroup; }

# Kubelets that share a cgroup kill each other's pods as orphans, and one without any cannot resize a pod.
create_cgroup() {
  local mount controller
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    for controller in $(</sys/fs/cgroup/cgroup.controllers); do
      echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
    done
  fi
  for mount in $(cgroup_mounts); do mkdir -p "$mount/$CGROUP"; done
}

configure_node() {
  mkdir -p "$STATE/cni"
  cat >"$STATE/cni/10-lab.conflist" <<END
{"cniVersion": "0.4.0", "name": "lab", "plugins": [
 {"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "dataDir": "$STATE/ipam",
  "subnet": "$POD_CIDR", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cat >"$STATE/containerd.toml" <<END
version = 2
root = "$STATE/containerd"
state = "$STATE/containerd-run"
[grpc]
address = "$STATE/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "lab.local/pause:latest"
restrict_oom_score_adj = true
netns_mounts_under_state_dir = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$STATE/cni"
END
  cat >"$STATE/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$STATE/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /$CGROUP
enforceNodeAllocatable: []
failSwapOn: false
serializeImagePulls: false
volumePluginDir: $STATE/plugins
clusterDNS: [$NODE_IP]
clusterDomain: cluster.local
resolvConf: ""
podLogsDir: $STATE/pod-logs
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
END
  cat >"$STATE/Corefile" <<END
cluster.local in-addr.arpa {
  bind $NODE_IP
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG lab
    pods insecure
  }
}
END
}

load_busybox() {
  local root=$STATE/busybox
  mkdir -p "$root/bin"
  mkdir -m 1777 "$root/tmp"
  cp "$TOOLS/busybox/bin/busybox" "$root/bin/"
  chroot "$root" /bin/busybox --install -s /bin
  load lab.local/pause:latest "$root" sh -c 'trap exit TERM; sleep 2147483647 & wait'
  load lab.local/busybox:latest "$root"
}

start_node() {
  create_cgroup
  configure_node
  spawn scheduler "${inside[@]}" kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  spawn containerd "${inside[@]}" containerd --config "$STATE/containerd.toml"
  await containerd ctr version
  load_busybox
  spawn kubelet "${inside[@]}" kubelet --config="$STATE/kubelet.yaml" --kubeconfig="$KUBECONFIG" \
    --root-dir="$STATE/kubelet" --cert-dir="$STATE/kubelet-pki" --hostname-override=node-0 --node-ip="$NODE_IP"
  spawn kube-proxy "${inside[@]}" kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override=node-0 \
    --cluster-cidr="$POD_CIDR" --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
  spawn coredns "${inside[@]}" coredns -conf "$STATE/Corefile"
  await kubelet kubectl wait --for=condition=Ready node/node-0 --timeout=1s
}

stop_pods() {
  local task
  stop kubelet
  alive containerd || return 0
  for task in $(ctr tasks ls -q); do ctr tasks rm -f "$task" >/dev/null 2>&1; done
}

remove_node() {
  local mount
  # Whatever is left in this network or cgroup was started by the cluster, or through `run`.
  for mount in $(cgroup_mounts); do
    find "$mount/$CGROUP" -name cgroup.procs -exec cat {} + 2>/dev/null
  done | cat - <(ip netns pids "$NAME") | xargs -r kill -KILL 2>/dev/null
  ip netns del "$NAME"
  awk -v prefix="$STATE/" 'index($2, prefix) == 1 {print $2}' /proc/mounts | sort -r | xargs -r -n1 umount -l
  for mount in $(cgroup_mounts); do find "$mount/$CGROUP" -depth -type d -delete 2>/dev/null; done
  find /var/log/containers -lname "$STATE/*" -delete 2>/dev/null
}
