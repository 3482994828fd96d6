# The gateway, `towline` and the Kubernetes device plugin. See docs/deploy.md. From the repository's root:
#
#   docker build -t towline -f deploy/Dockerfile .

# A stage or an image that has the three programs in /out.
ARG PROGRAMS=build

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -o /out/ \
    -ldflags "-s -w -X github.com/towline-dev/towline/internal/text/version.stamped=$VERSION" \
    ./cmd/towline ./cmd/towline-gateway ./cmd/towline-fuse-plugin

FROM ${PROGRAMS} AS programs

FROM debian:trixie-slim
# Sandboxes see this image's /usr, so these are an agent's tools too. PACKAGES adds more.
ARG PACKAGES=
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git python3 tini $PACKAGES \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
# A volume on /data takes its mode, and `towline up` runs as whoever owns the shared folder.
RUN install -d -m 1777 /data && echo towline:x:1000:1000::/data/home:/bin/bash >>/etc/passwd
COPY deploy/seccomp.json /usr/share/towline/
COPY --from=programs /out/ /usr/local/bin/

USER 1000:1000
ENV LANG=C.UTF-8 HOME=/data/home XDG_STATE_HOME=/data
EXPOSE 8080
# tini reaps the processes that a stopped sandbox leaves to process 1.
ENTRYPOINT ["tini", "--"]
CMD ["towline-gateway", "--listen", ":8080"]
