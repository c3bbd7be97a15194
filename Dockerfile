# The image for `tolerate guard`. Keep kubectl within one minor version of the cluster.
ARG KUBECTL_VERSION=v1.34.3
FROM registry.k8s.io/kubectl:${KUBECTL_VERSION} AS kubectl

FROM python:3.11-slim
COPY --from=kubectl /bin/kubectl /usr/local/bin/kubectl
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -r /source

# The guard has a thread for each watch, and glibc would give each its own heap.
ENV HOME=/tmp MALLOC_ARENA_MAX=2
USER 65532:65532
ENTRYPOINT ["tolerate"]
