#!/usr/bin/env bash
#SBATCH --job-name=randsat
#SBATCH --array=0-15
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=24:00:00
#
# For clusters that allow neither a Ray across nodes nor a database server. Each task runs one shard on a
# private Ray, into a store of its own. From the clone, with its venv active:
#
#   sbatch cluster/array.sbatch sweeps/mine.toml shards
#   randsat merge shards/*.db --db mine.db      # at any time, as often as you like
#
# A task that runs out of time submits itself again, with the options that were given to sbatch.
set -uo pipefail

sweep=$1 directory=$2 shards=${3:-$SLURM_ARRAY_TASK_COUNT}
task=$SLURM_ARRAY_TASK_ID
mkdir -p "$directory"

env -u RAY_ADDRESS randsat run "$sweep" --shard "$task/$shards" --db "$directory/$task-of-$shards.db" &
driver=$!
trap 'cancelled=yes; kill "$driver"' TERM
wait "$driver"
status=$?

if [[ -v cancelled ]]; then
    wait "$driver"
elif ((status == 3)); then
    python cluster/slurm_job.py resubmit "$0" "$sweep" "$directory" "$shards"
    status=$?
fi
exit "$status"
