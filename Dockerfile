# Any base will do that has Python 3.11 or later as python3, with its venv module. Name it by digest to pin it.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# Two environments, so that neither pip nor the build backend reaches the image.
RUN python3 -m venv /opt/build && python3 -m venv --without-pip /opt/kueue-gc
COPY deploy/requirements-build.txt requirements.txt ./
# Wheels only: a source package would fetch a build backend of its own, which nothing pins.
RUN /opt/build/bin/pip install --require-hashes --only-binary :all: -r requirements-build.txt \
 && /opt/build/bin/pip --python /opt/kueue-gc/bin/python install --no-compile \
      --require-hashes --only-binary :all: -r requirements.txt \
 && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/kueue-gc/lib
COPY pyproject.toml README.md ./
COPY gc gc
RUN /opt/build/bin/pip wheel --no-index --no-deps --no-build-isolation --wheel-dir dist . \
 && /opt/build/bin/pip --python /opt/kueue-gc/bin/python install --no-compile --no-index dist/*.whl \
 && python3 -m compileall -q --invalidation-mode unchecked-hash /opt/kueue-gc/lib/python*/site-packages/kueue_gc

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="kueue-gc" \
      org.opencontainers.image.description="Deletes the Kueue Workloads that nothing needs any more"
# The official Python images ship the standard library without bytecode, and a read-only root cannot cache any.
RUN python3 -m compileall -q -x '/(test|tests|site-packages)/' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/kueue-gc /opt/kueue-gc
ENV PATH=/opt/kueue-gc/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
# Numeric, so that the kubelet can tell that it is not root.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["kueue-gc"]
CMD ["run"]
