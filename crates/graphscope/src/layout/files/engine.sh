#!/usr/bin/env bash
# The first engine pod runs mpirun. The others run an SSH server, through which it starts their ranks.
set -eu
key=/etc/graphscope-ssh/key state=/tmp/mpi
mkdir -p $state
ssh-keygen -y -f $key >$state/authorized_keys
echo "* $(<$state/authorized_keys)" >$state/known_hosts
until [[ -S $VINEYARD_IPC_SOCKET ]] && (: </dev/tcp/127.0.0.1/9600) 2>/dev/null; do sleep 0.2; done
touch $state/started

if [[ $HOSTNAME != *-0 ]]; then
  # sshd clears the environment, and orted and the engine need the container's, the user's variables too.
  export -p >$state/env
  exec /usr/sbin/sshd -D -e -f /dev/null -p 2222 -h $key -o PidFile=none -o StrictModes=no \
    -o AuthorizedKeysFile=$state/authorized_keys -o AuthenticationMethods=publickey -o DisableForwarding=yes \
    -o "ForceCommand=source $state/env; eval \"\$SSH_ORIGINAL_COMMAND\""
fi

printf '%s\n' 'Port 2222' "IdentityFile $key" "UserKnownHostsFile $state/known_hosts" 'BatchMode yes' \
  'ConnectTimeout 3' 'ServerAliveInterval 5' >$state/ssh_config
mapfile -t hosts < <(seq -f "${HOSTNAME%-0}-%.0f" 0 $((WORKERS - 1)))
for host in "${hosts[@]:1}"; do
  until ssh -F $state/ssh_config "$host" true; do sleep 1; done
done
# A rank that waits spins. It should at least give way to others.
exec mpirun -n "$WORKERS" --host "$(IFS=,; echo "${hosts[*]}")" --bind-to none \
  --mca plm_rsh_agent ssh --mca plm_rsh_args "-F $state/ssh_config" --mca plm_rsh_no_tree_spawn 1 \
  --mca btl_vader_single_copy_mechanism none --mca mpi_yield_when_idle 1 -x GLOG_logtostderr=1 \
  "$GRAPHSCOPE_HOME/bin/grape_engine" --host 0.0.0.0 --port 60001 --vineyard_socket "$VINEYARD_IPC_SOCKET"
