# One image for the head, the workers and the driver, so that all run the same version. From the clone:
#   docker build -f cluster/Dockerfile -t randsat:0.2.0 .
FROM python:3.14-slim-trixie

# KubeRay's probes use wget; Ray's launcher uses rsync.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml README.md ./
COPY randsat_ray randsat_ray
# The versions are bounded in pyproject.toml.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --compile '.[postgres,solvers]' && useradd --create-home --uid 1000 randsat

USER 1000
WORKDIR /home/randsat
COPY sweeps sweeps
# With this file in its home, Ray does not ask cloud metadata services where it runs.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""
