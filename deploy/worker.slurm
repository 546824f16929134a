#!/bin/bash
# One worker for each array task: sbatch --array=1-20 deploy/worker.slurm LINK_FILE
# With sbatch --gpus=1 --mem-per-cpu=1G, simulations use the job's GPU.
#SBATCH --job-name=emuherd
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=500M
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

link_file=${1:?Name a file that holds the join link.}
number=${SLURM_ARRAY_TASK_ID:-1}
cores=${SLURM_CPUS_PER_TASK:-1}
# A home outlives its allocation, and with it the host's record and any undelivered results.
home=${EMUHERD_HOMES:-$HOME/.emuherd-slurm}/$number

if [[ ! -f $home/membership.json ]]; then
    emuherd-worker join "$(<"$link_file")" --home "$home" --host-name "slurm-$number"
fi
# The worker finds the allocation's memory itself.
echo 'low_priority = false' >"$home/preferences.toml"
if [[ -n ${SLURM_JOB_GPUS:-} ]]; then
    echo 'gpu = true' >>"$home/preferences.toml"
fi
read -ra kinds <<<"${EMUHERD_KINDS:-}"
if ((${#kinds[@]})); then
    echo "kinds = [$(printf '"%s", ' "${kinds[@]}")]" >>"$home/preferences.toml"
fi

# SLURM's signal, a minute before the end, makes the worker hand its unfinished tasks back.
exec emuherd-worker run --home "$home" --cores "$cores" --stop-when-idle "${EMUHERD_IDLE:-10m}"
