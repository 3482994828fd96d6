# Stands in for the images of Postgres, Redis and SeaweedFS, and for Kubernetes' pause image.
FROM debian:trixie-slim AS pause
CMD ["sleep", "infinity"]

FROM debian:trixie-slim
RUN mkdir -p /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        -o Dpkg::Options::=--force-confold postgresql-17 redis-server \
    && rm -rf /var/lib/apt/lists/* /usr/lib/*/libLLVM* /usr/lib/*/libz3* /usr/lib/postgresql/17/lib/llvmjit.so
COPY weed /usr/bin/
ENV PATH=/usr/lib/postgresql/17/bin:$PATH PGDATA=/var/lib/postgresql/data
CMD set -e; install -d -o postgres -m 700 $PGDATA; as="setpriv --reuid postgres --regid postgres --clear-groups"; \
    if [ ! -e $PGDATA/PG_VERSION ]; then \
      echo "$POSTGRES_PASSWORD" >/tmp/password; \
      $as initdb --no-sync --encoding UTF8 --auth scram-sha-256 --pwfile /tmp/password; \
      echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf; \
    fi; \
    exec $as postgres -h '*'
