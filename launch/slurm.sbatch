#!/bin/bash
# Runs a command as one task per GPU, and requeues the job when it has saved ahead of the time limit.
#
#   sbatch [--nodes=2 --time=8:00:00 ...] launch/slurm.sbatch python -m glhg_jax.train --config=... --workdir=...
#
#SBATCH --job-name=glhg
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
# With no "B:" prefix the warning goes straight to the tasks, which save on SIGTERM.
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --output=%x-%j.out
#SBATCH --open-mode=append

set -euo pipefail

say() { echo "slurm.sbatch: $1" >&2; }
fail() { say "$1"; exit 2; }

[[ -n ${SLURM_JOB_ID:-} ]] || fail "submit this script with sbatch"
[[ ${1:-} != -- ]] || shift
(($#)) || fail "no command: put it after the script's name"
[[ $1 != -* ]] || fail "$1 is not a program; sbatch options go before the script's name"
command -v "$1" > /dev/null || fail "no such program: $1; activate the environment before sbatch"
gpus=${SLURM_GPUS_PER_NODE:-0}
tasks=${SLURM_NTASKS_PER_NODE:-0}
[[ ${gpus##*:} == "$tasks" ]] || fail "--ntasks-per-node=$tasks must equal --gpus-per-node=$gpus"
max_requeues=${GLHG_MAX_REQUEUES:-20}
[[ $max_requeues =~ ^(0|[1-9][0-9]*)$ ]] || fail "GLHG_MAX_REQUEUES must be a whole number, got $max_requeues"

hosts=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
# The job's number keeps jobs that share a node apart; the range lies below Linux's ephemeral ports.
export GLHG_COORDINATOR=${hosts%%$'\n'*}:$((20000 + SLURM_JOB_ID % 10000))
export PYTHONUNBUFFERED=1
unset GLHG_DISTRIBUTED

# Each task sees all of its node's GPUs, which direct transfers between them need, and computes on one.
# shellcheck disable=SC2016  # Expanded by each task.
task='export GLHG_NUM_PROCESSES=$SLURM_NTASKS GLHG_PROCESS_ID=$SLURM_PROCID GLHG_LOCAL_DEVICE_IDS=$SLURM_LOCALID
exec "$@"'

# This shell gets SIGTERM only when the job itself is being ended. The trap makes it wait for the tasks.
ending=false
trap 'ending=true' TERM

# A task that has saved exits with 143, which must not kill the ones still writing. --wait ends any that hang.
# Some Slurm versions do not pass --cpus-per-task on to srun.
status=0
srun --kill-on-bad-exit=0 --wait=300 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --export=ALL \
  /bin/sh -c "$task" glhg "$@" || status=$?

# scancel also ends the tasks with 143, and a cancelled job must stay cancelled.
if ((status == 143)) && ! $ending && [[ $(scontrol show job "$SLURM_JOB_ID") == *JobState=RUNNING* ]]; then
  if ((${SLURM_RESTART_COUNT:-0} < max_requeues)); then
    say "stopped by SIGTERM; requeueing job $SLURM_JOB_ID"
    scontrol requeue "$SLURM_JOB_ID" || say "the requeue was refused; submit the job again to resume"
  else
    say "not requeueing after ${SLURM_RESTART_COUNT:-0} restarts; submit again, or raise GLHG_MAX_REQUEUES"
  fi
fi
exit "$status"
