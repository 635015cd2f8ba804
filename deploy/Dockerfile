# One image runs every role. Build from the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t slapline:0.4.0 .
#   docker build -f deploy/Dockerfile --target cuda -t slapline:0.4.0-cuda .

FROM python:3.12-slim-bookworm AS wheel
WORKDIR /source
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .


# Detectron2 has no wheels, and its rotated-box kernels need the compiler of torch's own CUDA version.
FROM nvidia/cuda:12.8.1-devel-ubuntu24.04 AS cuda-build
ARG DETECTRON2_COMMIT=02b5c4e295e990042a714712c21dc79b731e8833
ARG TORCH_CUDA_ARCH_LIST="7.5;8.0;8.6;8.9;9.0+PTX"
# Ubuntu withdraws the versions that it has replaced, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends git python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/slapline/bin:$PATH
RUN python3 -m venv /opt/slapline \
    && pip install --no-cache-dir torch==2.10.0 torchvision==0.25.0 setuptools==81.0.0 \
    && FORCE_CUDA=1 pip install --no-cache-dir --no-build-isolation \
        "git+https://github.com/facebookresearch/detectron2.git@${DETECTRON2_COMMIT}"
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[train,nbis]"


# torch's wheels bring the CUDA libraries.
FROM nvidia/cuda:12.8.1-base-ubuntu24.04 AS cuda
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /tmp slapline
COPY --from=cuda-build /opt/slapline /opt/slapline
ENV PATH=/opt/slapline/bin:$PATH
USER 10001
ENTRYPOINT ["slapline"]


FROM python:3.12-slim-bookworm AS cpu
RUN --mount=from=wheel,source=/wheel,target=/wheel \
    pip install --no-cache-dir "$(echo /wheel/*.whl)[nbis]" \
    && useradd --uid 10001 --home-dir /tmp slapline
# Workers scale by processes, one to a core.
ENV OMP_NUM_THREADS=1
USER 10001
ENTRYPOINT ["slapline"]
