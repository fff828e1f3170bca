#!/usr/bin/env bash
# Runs a config on a one-node Slurm and locally, and compares the tables byte for byte. The cluster
# kills a job that passes its memory or time limit, and no job is tried twice. Then the script ends a
# run with SIGTERM, and checks that the queue is left empty.
#
#   apt-get install slurmctld slurmd slurm-client munge iproute2
#   .venv/bin/pip install -c constraints.txt -e '.[slurm]'
#   sudo scripts/slurm.sh [CONFIG]
#
# The cluster lives in namespaces of its own: it has loopback and no other network, it leaves the
# machine's Slurm settings alone, and its daemons end with this script.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
config=$(realpath "${1:-$root/config.yaml}")
if [ -z "${SIMSTAT_INSIDE:-}" ]; then
  SIMSTAT_INSIDE=1 exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$0" "$config"
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, the daemons cannot resolve their host

mkdir -p /run/munge "$work"/{state,spool}
mount -t tmpfs -o mode=755 none /run/munge
mount -t tmpfs none /etc/slurm # the default place, since job steps drop SLURM_CONF
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=simstat
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=1
JobAcctGatherParams=OverMemoryKill
MinJobAge=3600
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo)
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
mungekey --create --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --pid-file "$work/munged.pid" \
  --log-file "$work/munged.log" --seed-file "$work/munged.seed"
slurmctld
slurmd
for _ in $(seq 60); do
  [ "$(sinfo --noheader --format %t 2>/dev/null)" = idle ] && break
  sleep 0.5
done

export PATH="$root/.venv/bin:$PATH"
for place in local cluster; do
  mkdir "$work/$place"
  find "$(dirname "$config")" -maxdepth 1 -type f -exec cp {} "$work/$place" \;
done
name=$(basename "$config")
# This cluster keeps no accounts, so the plugin has to ask squeue.
on_slurm=(--slurm -- --retries 0 --slurm-status-command squeue --slurm-no-account
  --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2)
# The cluster goes first and has no compiled kernels, since compiling takes the most memory.
NUMBA_CACHE_DIR="$work/kernels" simstat run "$work/cluster/$name" "${on_slurm[@]}"
simstat run "$work/local/$name"

scontrol --oneliner show jobs | grep -oE 'JobState=\S+|TimeLimit=\S+|MinMemory\S+' | paste - - -
completed=$(squeue --noheader --states COMPLETED | wc -l)
[ "$completed" -gt 0 ]
diff --recursive "$work/local/reports/tables" "$work/cluster/reports/tables"
echo "Slurm ran $completed jobs, and its tables equal the local ones."

queued() { squeue --noheader --states PENDING,RUNNING | wc -l; }
mkdir "$work/ended"
echo 'studies: {long: {kind: estimators, m: 1000, replications: 2e8}}' >"$work/ended/config.yaml"
simstat run "$work/ended/config.yaml" "${on_slurm[@]}" &
while [ "$(queued)" -lt 3 ]; do
  kill -0 $!
  sleep 0.2
done
kill -TERM $!
wait $! || true
[ "$(queued)" = 0 ]
echo "After SIGTERM, $(squeue --noheader --states CANCELLED,COMPLETING | wc -l) jobs were cancelled and none is left."
