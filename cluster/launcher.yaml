# A cluster on AWS spot machines, by Ray's cluster launcher. From the clone:
#
#   pip install boto3 build && python -m build --wheel
#   image=$(aws ssm get-parameter --region eu-central-1 --query Parameter.Value --output text \
#       --name /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id)
#   sed "s/ami-of-ubuntu/$image/" cluster/launcher.yaml > mine.yaml
#   ray up mine.yaml
#   ray dashboard mine.yaml &
#   randsat submit sweeps/mine.toml --address http://127.0.0.1:8265 --db /home/ubuntu/mine.db
#   ray rsync-down mine.yaml /home/ubuntu/mine.db .     # before `ray down`
#
# It needs a token in ~/.ray/auth_token, which `ray get-auth-token --generate` makes.
cluster_name: randsat
max_workers: 32
idle_timeout_minutes: 2

provider:
  type: aws
  region: eu-central-1

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # keep the head's CPUs for the driver
    node_config:
      InstanceType: m7a.large
      ImageId: &image ami-of-ubuntu  # Ray's default is Ubuntu 18.04, too old for numba's and NumPy's wheels
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 50}}]
  workers:
    min_workers: 0
    max_workers: 32
    resources: {}
    node_config:
      InstanceType: c7a.8xlarge
      ImageId: *image
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 20}}]
      InstanceMarketOptions: {MarketType: spot}

# Every node installs the same wheel.
file_mounts:
  ~/dist: dist
  ~/.ray/auth_token: ~/.ray/auth_token

# Each `ray up` runs these again, with ~/venv/bin already first on the PATH.
setup_commands:
  - test -x ~/uv/bin/uv || (sudo apt-get update && sudo apt-get install --yes python3-venv)
  - test -x ~/uv/bin/uv || (/usr/bin/python3 -m venv ~/uv && ~/uv/bin/pip install uv)
  - test -x ~/venv/bin/python || ~/uv/bin/uv venv --python 3.14 ~/venv
  - >-
    ~/uv/bin/uv pip install --python ~/venv --compile-bytecode --reinstall-package randsat-ray
    boto3 "$(ls -t ~/dist/*.whl | head -n 1)[postgres,solvers]"
  - grep -q venv/bin ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token' >> ~/.bashrc

head_setup_commands: []  # Ray's default calls pip, which these machines lack

# The machines belong to this cluster alone, so `ray stop` ends only the Ray of an earlier `ray up`.
head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
