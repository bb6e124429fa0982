#!/usr/bin/env bash
# probe.sh alive|ready
set -eu

# A rank never reconnects to a restarted vineyardd, which has made its socket anew. It hangs.
[[ ! -e /tmp/mpi/started || ! $VINEYARD_IPC_SOCKET -nt /tmp/mpi/started ]]
[[ $1 == ready ]] || exit 0

# Every pod has a rank running, and the first one's takes connections.
grep -qsx grape_engine /proc/[0-9]*/comm
[[ $HOSTNAME != *-0 ]] || : </dev/tcp/127.0.0.1/60001
