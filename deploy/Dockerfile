# Build from the repository's root: docker build -f deploy/Dockerfile -t emuherd .
FROM python:3.11-slim-bookworm

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /source/
COPY shared /source/shared
COPY worker /source/worker
COPY coordinator /source/coordinator
# The version that the campaign pins, as in --build-arg CAMB_VERSION=2.0.5. Default: the newest.
ARG CAMB_VERSION=
# With --build-arg EXTRAS=cuda, simulations can use a GPU that the container is given.
ARG EXTRAS=
RUN pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}" "camb${CAMB_VERSION:+==$CAMB_VERSION}" \
    && rm -r /source \
    && useradd --uid 1000 --no-create-home --home-dir /data emuherd \
    && install -d -o emuherd /data

USER 1000
WORKDIR /data
ENV EMUHERD_WORKER_HOME=/data/worker NUMBA_CACHE_DIR=/tmp/numba
CMD ["emuherd", "--help"]
