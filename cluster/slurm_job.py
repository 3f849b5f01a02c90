"""What the Slurm scripts need to know about their own job.

python cluster/slurm_job.py addresses HOST...  prints the IP address of each node; the first is this one
python cluster/slurm_job.py resubmit SCRIPT ARGUMENT...  submits a script with this job's options
"""

import ipaddress
import os
import re
import socket
import subprocess
import sys

# The option of sbatch for each field of `scontrol show job`.
WORD_FIELDS = {
    "Partition": "partition",
    "Account": "account",
    "QOS": "qos",
    "Reservation": "reservation",
    "WCKey": "wckey",
    "Nice": "nice",
    "TimeLimit": "time",
    "NumNodes": "nodes",
    "CPUs/Task": "cpus-per-task",
    "MinMemoryNode": "mem",
    "MinMemoryCPU": "mem-per-cpu",
    "MinTmpDiskNode": "tmp",
    "Features": "constraint",
    "Licenses": "licenses",
    "TresPerNode": "gres",
    "ReqNodeList": "nodelist",
    "ExcNodeList": "exclude",
    "MailUser": "mail-user",
    "MailType": "mail-type",
    "ArrayTaskId": "array",
}
LINE_FIELDS = {"JobName": "job-name", "Comment": "comment", "StdOut": "output", "StdErr": "error"}


def run_scontrol(*arguments):
    return subprocess.check_output(["scontrol", "show", *arguments], text=True)


def find_field(description, name, pattern=r"\S*"):
    """Return a field of scontrol's output, or None if it is not set."""
    match = re.search(rf"(?:^|\s){re.escape(name)}=({pattern})", description)
    return match[1].strip() if match and match[1].strip() not in ("", "(null)") else None


def print_addresses(_, *other_hosts):
    addresses = []
    for host in other_hosts:
        name = find_field(run_scontrol("node", host), "NodeAddr")
        try:
            addresses.append(socket.gethostbyname(name))
        except OSError as error:
            sys.exit(f"Error: cannot resolve the address of node {host}: {error}")
        if ipaddress.ip_address(addresses[-1]).is_loopback:
            sys.exit(f"Error: node {host} resolves to {addresses[-1]}, which is this node itself")
    # A host's own name may resolve to 127.0.1.1. Connecting a UDP socket selects a route and sends nothing.
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((addresses[0] if addresses else "127.0.0.1", 1))
        print(probe.getsockname()[0], *addresses, sep="\n")


def resubmit_job(script, *arguments):
    job_id = os.environ["SLURM_JOB_ID"]
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        job_id = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    description = run_scontrol("job", job_id)
    values = {option: find_field(description, field) for field, option in WORD_FIELDS.items()}
    values |= {option: find_field(description, field, ".*") for field, option in LINE_FIELDS.items()}
    if values["gres"]:
        values["gres"] = re.sub("gres[:/]", "", values["gres"])
    if values["wckey"] and values["wckey"].startswith("*"):  # marks the default
        del values["wckey"]
    if values["error"] == values["output"]:
        del values["error"]
    options = [f"--{option}={value}" for option, value in values.items() if value is not None]
    if find_field(description, "OverSubscribe") == "NO":
        options.append("--exclusive")
    # Memory options exclude each other, also across the inherited environment.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SLURM_MEM_PER_")}
    command = ["sbatch", *options, "--open-mode=append", script, *arguments]
    sys.exit(subprocess.run(command, env=environment).returncode)


if __name__ == "__main__":
    {"addresses": print_addresses, "resubmit": resubmit_job}[sys.argv[1]](*sys.argv[2:])
