# A sandbox for `towline up --runtime docker`, with all that the agent's tools can use. See docs/docker.md.
#
#   docker build -t towline-sandbox - < deploy/sandbox.Dockerfile
#
# It holds nothing of Towline, which mounts its helper into whatever image it is given.
ARG BASE=debian:trixie-slim
FROM ${BASE}

# Commands cannot write to the image, so system packages are installed here or not at all.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates curl git jq less make procps ripgrep unzip xz-utils \
        python3 python3-pip python3-venv python-is-python3 nodejs npm \
        chromium fonts-dejavu-core fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
        tigervnc-standalone-server novnc openbox lxterminal \
        tesseract-ocr poppler-utils \
    && rm -rf /var/lib/apt/lists/*

ENV LANG=C.UTF-8
