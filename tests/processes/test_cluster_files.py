"""The files of cluster/ for platforms that cannot run here, against their schemas."""

import json
import shutil
import subprocess
from importlib import metadata, resources

import jsonschema
import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config

from randsat_ray.scheduler.allocation import USABLE_MEMORY_FRACTION
from support import ROOT

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
def test_shell_scripts_pass_shellcheck():
    subprocess.run(
        [
            "shellcheck",
            ROOT / ".ci/run",
            ROOT / "tests/processes/slurm-cluster",
            *(ROOT / "cluster").glob("*.sbatch"),
        ],
        check=True,
    )


def test_launcher_configuration_matches_ray_schema():
    schema = json.loads(resources.files("ray").joinpath("autoscaler/ray-schema.json").read_text())
    jsonschema.validate(yaml.safe_load((ROOT / "cluster/launcher.yaml").read_text()), schema)


def test_kubernetes_manifests_match_their_schemas():
    *objects, job = yaml.safe_load_all((ROOT / "cluster/kuberay.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, **group["template"]}
        for group in groups
    ]
    for manifest in objects + pods:
        kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)
    assert (
        f"ray[default]>={cluster['rayVersion'].removesuffix('.0')}," in (ROOT / "pyproject.toml").read_text()
    )


def test_launcher_overrides_unusable_defaults_and_can_run_twice():
    config = prepare_config(yaml.safe_load((ROOT / "cluster/launcher.yaml").read_text()))
    assert all(node["node_config"]["ImageId"] for node in config["available_node_types"].values())
    for role in ("head", "worker"):
        assert config[f"{role}_start_ray_commands"][0] == "ray stop"
        commands = config[f"{role}_setup_commands"]
        assert any(f"--python {PYTHON_VERSION} " in command for command in commands)
        # On a second run these names would resolve to the venv, which has neither pip nor uv.
        assert not [command for command in commands if command.startswith(("pip", "python", "uv"))]


def test_ray_job_reserves_memory_keeps_sweep_names_and_does_not_retry():
    *_, job = yaml.safe_load_all((ROOT / "cluster/kuberay.yaml").read_text())
    (group,) = job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    (container,) = group["template"]["spec"]["containers"]
    limit = int(container["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30
    advertised = sum(int(group["rayStartParams"][name]) for name in ("memory", "object-store-memory"))
    assert advertised <= USABLE_MEMORY_FRACTION * limit
    assert job["spec"]["backoffLimit"] == 0
    assert "/sweep/*.toml" in job["spec"]["entrypoint"]
    assert container["image"] == f"randsat:{metadata.version('randsat-ray')}"


def test_image_has_the_project_python_and_both_extras():
    dockerfile = (ROOT / "cluster/Dockerfile").read_text()
    assert f"FROM python:{PYTHON_VERSION}-" in dockerfile
    assert "'.[postgres,solvers]'" in dockerfile
