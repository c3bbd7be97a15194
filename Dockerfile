# The image for `tolerate guard`. Keep kubectl within one minor version of the cluster.
FROM mambaorg/micromamba:2 AS kubectl
ARG KUBECTL_VERSION=1.34
RUN micromamba create --yes --prefix /tmp/kubectl --channel conda-forge "kubernetes-client=${KUBECTL_VERSION}"

FROM python:3.11-slim
COPY --from=kubectl /tmp/kubectl/bin/kubectl /usr/local/bin/kubectl
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -r /source

# The guard has a thread for each watch, and glibc would give each its own heap.
ENV HOME=/tmp MALLOC_ARENA_MAX=2
USER 65532:65532
ENTRYPOINT ["tolerate"]
