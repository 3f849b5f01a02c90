#!/usr/bin/env bash
#SBATCH --job-name=randsat
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#
# One Ray cluster on the job's nodes. If time runs out, the job submits itself again and goes on.
# From the clone, on a file system that all nodes share, with its venv active:
#
#   sbatch cluster/slurm.sbatch sweeps/mine.toml --db mine.db
#
# The arguments are those of `randsat run`. Options given to sbatch carry over to the later jobs.
set -uo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
temp=$(mktemp -d /tmp/randsat-XXXXXX)
steps=()
trap 'kill "${steps[@]}" 2>/dev/null; wait; rm -rf "$temp"' EXIT

start_node() {
    srun --nodes=1 --ntasks=1 --nodelist="${hosts[$1]}" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        python -u cluster/node.py "${addresses[$1]}" "${@:2}" >"$temp/node-$1.log" 2>&1 &
    steps+=($!)
}

wait_for_node() {
    local deadline=$((SECONDS + 300))
    until grep -qs "Ray runtime started" "$temp/node-$1.log"; do
        if ! kill -0 "${steps[$1]}" 2>/dev/null || ((SECONDS > deadline)); then
            echo "Error: Ray did not start on ${hosts[$1]}. The end of its log:" >&2
            tail -n 5 "$temp/node-$1.log" >&2
            exit 1
        fi
        sleep 0.5
    done
}

# This script runs on the first node, where the driver will find the head.
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address_list=$(python cluster/slurm_job.py addresses "${hosts[@]}") || exit 1
mapfile -t addresses <<<"$address_list"
start_node 0 --head --port=0 --include-dashboard=false --temp-dir="$temp"
wait_for_node 0
until [[ -s $temp/ray_current_cluster ]]; do sleep 0.1; done
head=$(<"$temp/ray_current_cluster")
for ((node = 1; node < ${#hosts[@]}; node++)); do start_node "$node" --address="$head"; done
for ((node = 1; node < ${#hosts[@]}; node++)); do wait_for_node "$node"; done

# It stops by itself shortly before Slurm's deadline, with status 3 if work is left.
randsat run --address "$head" "$@" &
driver=$!
trap 'cancelled=yes; kill "$driver"' TERM
wait "$driver"
status=$?

if [[ -v cancelled ]]; then
    wait "$driver" # scancel must end the chain. After preemption, Slurm's own requeue goes on.
elif ((status == 3)); then
    python cluster/slurm_job.py resubmit "$0" "$@"
    status=$?
fi
exit "$status"
