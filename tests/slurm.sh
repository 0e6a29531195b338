#!/usr/bin/env bash
# Runs a command beside a real one-node Slurm on loopback, with no accounting database, and stops it after.
#   apt-get install slurm-wlm munge
#   sudo tests/slurm.sh .venv/bin/pytest -m slow tests/test_slurm.py
set -euo pipefail
home=$(mktemp -d)
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
host=$(hostname -s)
export SLURM_CONF=$home/slurm.conf ARLHAD_TEST_SLURM=1

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$home/munge.socket,cred_expire=10
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
KillWait=5
SchedulerParameters=sched_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=$host Default=YES PriorityTier=1
PartitionName=urgent Nodes=$host PriorityTier=2
CONF

daemons=()
trap 'scancel --me || true; sleep 2; kill "${daemons[@]}"; wait; rm -rf "$home"' EXIT
mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
  --pid-file "$home/munged.pid" --seed-file "$home/munge.seed" >"$home/munged.log" 2>&1 &
daemons+=($!)
sleep 1
for daemon in slurmctld slurmd; do
  $daemon -D >"$home/$daemon.log" 2>&1 &
  daemons+=($!)
done
for _ in $(seq 30); do
  [ "$(sinfo -h -p main -o %t 2>/dev/null)" = idle ] && break
  sleep 1
done
[ "$(sinfo -h -p main -o %t)" = idle ] || { tail "$home"/*.log; exit 1; }
"$@"
